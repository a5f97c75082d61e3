defaults:
  - gpu_mae
