# @package _global_
defaults:
  - override /recipe: probe

model:
  network: pretrained
  name: tf_efficientnetv2_b0.in1k
  weights: null  # A local file, in place of the hub.
  size: null  # The backbone's own, unless given.
