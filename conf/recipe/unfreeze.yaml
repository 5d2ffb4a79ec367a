# @package _global_
# The whole backbone learns, its earlier layers more slowly.
epochs: 6
batch_size: 32
lr: 0.0005
recipe:
  optimizer: adamw
  weight_decay: 0.01
  layer_decay: 0.7
  fixed_statistics: true
  schedule: one_cycle
  label_smoothing: 0.05
  keep: loss
