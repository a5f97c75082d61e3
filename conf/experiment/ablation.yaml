# @package _global_
# The paper's Tables 2 and 3: how the PCIs are made.
defaults:
  - override /preset: paper
  - override /model: plankformer
  - override /pretrain: mae

study: ablation  # it takes the files of row/ that say `row_of: ablation`
init: none
naming: false  # the study scores each segmenter alone, without the ready model

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +row: plain,generated,blur,both,order,class
