defaults:
  - gpu_classification
