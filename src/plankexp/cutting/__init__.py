"""From crops and scans without masks to a dataset."""
