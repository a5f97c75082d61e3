defaults:
  - plankformer
  - _self_

name: mask2former_r50
