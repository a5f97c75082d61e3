"""Measurements of the objects found."""
