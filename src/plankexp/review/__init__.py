"""Reviewing what `predict` wrote: a person's decisions, what follows from them, and the page."""
