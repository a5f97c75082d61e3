layers: 3
extra_seeds: 24
optim:
  lr: 1e-3
  backbone_lr_scale: 0.05
