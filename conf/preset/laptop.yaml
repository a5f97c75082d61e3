# @package _global_
preset: laptop
init: ${oc.select:'when.${model.name}_after_${pretrain.name}.init',none}
backbone:
  name: vit_tiny_patch16_224.augreg_in21k_ft_in1k
  depth: 6  # of 12: on a CPU, the time buys more as extra steps
pci:
  lsj_usual: [0.9, 1.15]
  lsj_usual_share: 0.9  # a short run cannot spend many steps on sizes that photos never show
tiling:
  sizes: [256, 384]
trainer:
  max_steps: ${oc.select:'when.root_is_${data.root}.max_steps',3000}
  max_time: ${oc.select:'when.root_is_${data.root}.max_time','00:00:13:30'}

when:
  seeded_after_none:  # with no pre-training, and unless the user changes the network
    init: general
  root_is_None:  # the data is then the small demo, and these shorter limits apply
    max_steps: 600
    max_time: '00:00:03:00'
