# @package _global_
# Only the head learns, on features that are computed once.
epochs: 5
batch_size: 64
lr: 0.0001  # The head starts from a ridge fit, which larger steps only spoil.
freeze: [backbone]
recipe:
  optimizer: adamw
  weight_decay: 0.01
  fixed_statistics: true  # For thaw_epoch.
  schedule: cosine
  label_smoothing: 0.05
  keep: loss
