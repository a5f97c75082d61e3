defaults:
  - smoke_mae
  - _self_

text_width: 64
text_depth: 1
