defaults:
  - laptop_mae
  - _self_

text_width: 128
text_depth: 2
