"""Plankton instance segmentation, trained on pseudo community images."""
