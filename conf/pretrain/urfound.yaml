defaults:
  - mae
  - _self_

name: urfound
decoder_width: 768
decoder_depth: 4
text_width: 384
text_depth: 6
