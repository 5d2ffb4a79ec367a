# @package _global_
# The whole backbone learns, its earlier layers more slowly.
epochs: 4
batch_size: 16
lr: 0.0006
recipe:
  optimizer: adamw
  weight_decay: 0.01
  layer_decay: 0.7
  fixed_statistics: true
  schedule: one_cycle
  warmup: 0.2
  label_smoothing: 0.05
  keep: loss
