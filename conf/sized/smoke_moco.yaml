defaults:
  - smoke_classification
  - _self_

hidden_width: 32
out_width: 16
