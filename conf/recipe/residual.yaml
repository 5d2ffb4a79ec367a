# @package _global_
# BatchNorm follows every convolution here, so the filters can be held at a fixed norm.
lr: 0.05
recipe:
  optimizer: muon
  renormalize: true
  momentum: 0.8
  adam_ratio: 0.1
  schedule: linear
  warmup: 0.02
  label_smoothing: 0.1
