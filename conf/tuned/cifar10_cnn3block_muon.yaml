# @package _global_
epochs: 12
batch_size: 256
lr: 0.06
model: {dropout: 0.05}
recipe:
  renormalize: true
  momentum: 0.7
  weight_decay: 0.05
  adam_ratio: 0.06
  hold: 0.3
  label_smoothing: 0.15
