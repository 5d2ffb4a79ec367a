# @package _global_
lr: 0.06
recipe:
  optimizer: muon
  renormalize: true
  momentum: 0.6
  adam_ratio: 0.25
  schedule: linear
  label_smoothing: 0.2
