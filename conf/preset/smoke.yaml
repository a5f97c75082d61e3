# @package _global_
preset: smoke
validations: 2
backbone:
  name: vit_tiny_patch16_224
  pretrained: false
  depth: 2
  width: 32
resnet:
  name: test_resnet
  init: random
pci:
  batch_size: 2
tiling:
  sizes: [64, 64]
trainer:
  max_steps: 4
  log_every_n_steps: 1
