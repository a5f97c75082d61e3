# @package _global_
preset: laptop
backbone:
  name: vit_tiny_patch16_224.augreg_in21k_ft_in1k
  depth: 6  # of 12: on a CPU, the time buys more as extra steps
pci:
  lsj: [0.9, 1.15]
tiling:
  sizes: [256, 384]
trainer:
  max_steps: ${if_demo:600,3000}
  max_time: ${if_demo:'00:00:03:00','00:00:13:30'}
