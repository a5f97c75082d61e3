# A detector of small plankton for `plankexp isiis --method cnn`, from crops alone. See docs/isiis.md.
tiling:
  sizes: [256, 256]
  tile: 160
  overlap: 32
pci:
  longest: [10, 40]
  count: [0, 4]
  distractors: 6
  blur: false
  jitter: 0.1
