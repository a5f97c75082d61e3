# @package _global_
# The paper's Tables 4 and 5: methods and pre-training. The last two rows are ours.
defaults:
  # Each row names its model: a choice made here would win over the row's.
  - override /preset: paper

study: comparison  # it takes the files of row/ that say `row_of: comparison`
init: none
naming: false  # the study scores each segmenter alone, without the ready model

pci:
  generated: both
  blur: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +row: maskrcnn,mask2former_r50,baseline,urfound,moco,classification,mae,unet,seeded
