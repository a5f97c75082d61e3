# @package _global_
preset: gpu
backbone:
  name: vit_small_patch14_dinov2.lvd142m
data:
  workers: 4
pci:
  lsj_usual_share: 0.8  # a short run cannot spend most of its steps on sizes that photos never show
  batch_size: 16
tiling:
  sizes: [448, 448]
  min_thickness: 12
trainer:
  accelerator: auto
  max_steps: ${oc.select:'when.root_is_${data.root}.max_steps',5000}

# Without data.root the data is the small demo, and these shorter limits apply.
when:
  root_is_None:
    max_steps: 1000
