"""The convolutional methods that the paper compares with, behind the same interface as ours."""
