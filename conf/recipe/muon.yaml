# @package _global_
lr: 0.02
recipe:
  optimizer: muon
  weight_decay: 0.02
  adam_ratio: 0.15
  schedule: linear
  warmup: 0.02
  label_smoothing: 0.1
