# @package _global_
# docs/paper.md says which of these the paper states, and which we chose.
defaults:
  - override /model: plankformer

preset: paper
validations: 10
naming: false
total_batch_sizes: true
backbone:
  name: vit_large_patch32_384.orig_in21k_ft_in1k
data:
  workers: 8
pci:
  paste: opaque
  distractors: 0
  jitter: 0.0
  touching: 0.0
  groups: 0.0
  stretch: 0.0
  bend: false
  augment: []
  fixed: 4800
  per_class: 10
  batch_size: 16
tiling:
  sizes: [384, 384]
  tile: 1000
  overlap: 200
trainer:
  accelerator: auto
  max_steps: 30000
