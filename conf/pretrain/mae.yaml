# The paper's schedule, with MAE's own choices where it is silent.
name: mae
size: 384
mask_ratio: 0.75
normalise_targets: true
decoder_width: 512
decoder_depth: 8
batch_size: 64
epochs: 400
max_steps: null
optim:
  lr: 2.5e-4
  backbone_lr_scale: 1.0
  weight_decay: 0.05
  betas: [0.9, 0.95]
  clip: null
  warmup: 0.05
  schedule: cosine
