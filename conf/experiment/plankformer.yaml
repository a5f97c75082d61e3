# @package _global_
# The paper's proposed method: the last row of its Tables 4 and 5.
defaults:
  - override /preset: paper
  - override /model: plankformer
  - override /pretrain: mae

init: none
naming: false  # the study scores each segmenter alone, without the ready model

pci:
  generated: both
  blur: true
