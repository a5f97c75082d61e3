name: unet
width: 256
optim:
  algorithm: muon
  lr: 3e-3
  backbone_lr_scale: 0.07
  weight_decay: 0.02
  betas: [0.9, 0.999]
  clip: 1.0
  warmup: 0.03
  schedule: linear
