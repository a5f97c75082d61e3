# @package _global_
# Every combination of the paper's choices: 120 jobs that share 4 pre-trainings and 2 generators.
defaults:
  - override /preset: paper
  - override /model: plankformer

init: none
naming: false  # the study scores each segmenter alone, without the ready model

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      pci.rank: family,order,class
      pci.generated: none,ddpm,stylegan3,both
      pci.blur: true,false
      pretrain: none,mae,moco,urfound,classification
