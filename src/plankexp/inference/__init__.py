"""Tiling, merging and the predictor."""
