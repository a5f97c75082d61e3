# Mask2Former's own training, as the paper uses it.
pilots: false
optim:
  algorithm: adamw
  lr: 1e-4
  backbone_lr_scale: 0.1
  weight_decay: 0.05
  betas: [0.9, 0.999]
  clip: 0.01
  warmup: 0.0
  schedule: step
