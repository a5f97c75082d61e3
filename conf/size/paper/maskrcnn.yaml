# The paper's schedule, as for PlankFormer.
optim:
  algorithm: adamw
  lr: 1e-4
  backbone_lr_scale: 1.0
  weight_decay: 0.05
  betas: [0.9, 0.999]
  clip: 1.0
  warmup: 0.005
  schedule: step
