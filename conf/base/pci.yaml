# @package _global_
pci:
  rank: family
  generated: none
  per_class: null
  blur: true
  blur_sigma: [0.0, 2.0]
  count: [6, 10]
  distractors: 4
  scale: [0.85, 1.18]
  longest: null
  lsj: [0.1, 2.0]
  lsj_usual: [0.75, 1.35]
  lsj_usual_share: 0.0
  paste: translucent
  jitter: 0.2
  touching: 0.5
  groups: 0.4
  stretch: 0.15
  bend: true
  alike: 0.0
  max_cover: null
  optics: false
  photos: 0.0
  fixed: null
  batch_size: null
  augment:  # in the order in which they affect a photo: lens, lamp, sensor, file
    - {_target_: kornia.augmentation.RandomGaussianBlur, kernel_size: 7, sigma: [0.3, 1.3], p: 0.12}
    - {_target_: kornia.augmentation.RandomPlanckianJitter, select_from: [2, 3, 4, 5, 9, 11, 13, 15], p: 0.15}
    - {_target_: kornia.augmentation.RandomContrast, contrast: [0.2, 0.8], p: 0.15}  # a gain: dim light
    - {_target_: kornia.augmentation.RandomGaussianNoise, std: 0.008, p: 0.15}
    - {_target_: kornia.augmentation.RandomGaussianNoise, std: 0.025, p: 0.08}
    - {_target_: kornia.augmentation.RandomGrayscale, p: 0.12}
    - {_target_: kornia.augmentation.RandomJPEG, jpeg_quality: [30, 90], p: 0.05}
