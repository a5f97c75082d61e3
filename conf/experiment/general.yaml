# @package _global_
# The ready model. scripts/general_data.py makes its dataset, and docs/general.md gives the stages.
init: none
naming: false
tiling:
  sizes: [256, 256]
  tile: 256
  overlap: 96
pci:
  count: [3, 14]
  max_cover: 0.25
  scale: [0.75, 1.2]
  lsj: [0.5, 1.15]  # a small image is padded, and the edge of its padding is no particle
  lsj_usual: [0.9, 1.15]
  lsj_usual_share: 0.85
  blur: false  # the drawn backgrounds are already blurred in many ways
  jitter: 0.2
  touching: 0.35
  stretch: 0.2
  bend: false  # the dataset holds bent copies
  alike: 0.6
  optics: true
  augment:
    - {_target_: kornia.augmentation.RandomGaussianBlur, kernel_size: 7, sigma: [0.3, 1.6], p: 0.3}
    - {_target_: kornia.augmentation.RandomContrast, contrast: [0.25, 0.8], p: 0.1}
    - {_target_: kornia.augmentation.RandomGaussianNoise, std: 0.006, p: 0.4}
    - {_target_: kornia.augmentation.RandomGaussianNoise, std: 0.02, p: 0.1}
    - {_target_: kornia.augmentation.RandomGrayscale, p: 0.2}
    - {_target_: kornia.augmentation.RandomJPEG, jpeg_quality: [30, 90], p: 0.05}
model:
  optim:
    backbone_lr_scale: 0.025  # a long run must not wipe out the ImageNet features that the namer reads
    warmup: 0.02
trainer:
  max_steps: 6500
  max_time: null
