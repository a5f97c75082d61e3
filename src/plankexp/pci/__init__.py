"""Pseudo community images: planning, painting and streaming."""
