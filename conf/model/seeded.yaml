name: seeded
width: 128
layers: 2
extra_seeds: 16
optim:
  lr: 2e-3
  backbone_lr_scale: 0.1
  weight_decay: 0.02
  betas: [0.9, 0.95]
  clip: 1.0
  warmup: 0.05
  schedule: linear
