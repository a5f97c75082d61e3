# AdamW, as for the study's other models.
optim:
  algorithm: adamw
  lr: 1e-3
  backbone_lr_scale: 0.1
  weight_decay: 0.05
  betas: [0.9, 0.999]
  clip: 1.0
  warmup: 0.005
  schedule: linear
