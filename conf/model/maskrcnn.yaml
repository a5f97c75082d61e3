name: maskrcnn
width: 256
regions: 512
proposals: 1000
detections: 300
optim:
  algorithm: muon
  lr: 1e-3
  backbone_lr_scale: 0.2
  weight_decay: 0.02
  betas: [0.9, 0.999]
  clip: 1.0
  warmup: 0.03
  schedule: linear
