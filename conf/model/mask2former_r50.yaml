defaults:
  - plankformer
  - _self_

name: mask2former_r50
optim:  # gentler, as it starts from COCO
  lr: 1e-3
  backbone_lr_scale: 0.2
