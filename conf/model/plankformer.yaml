# Mask2Former's sizes, as the paper uses them. size/paper/ has its optimiser.
name: plankformer
width: 256
queries: 100
pixel_layers: 6
query_layers: 9
points: 12544
pilots: true
loss:
  classes: 2.0
  masks: 5.0
  dice: 5.0
  no_object: 0.1
optim:
  algorithm: muon
  lr: 3e-3
  backbone_lr_scale: 0.05
  weight_decay: 0.02
  betas: [0.9, 0.999]
  clip: 1.0
  warmup: 0.03
  schedule: linear
