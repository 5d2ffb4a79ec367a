# @package _global_
defaults:
  - override /augment: digits

data:
  _target_: cnnlab.data.digits.Digits
usual: {epochs: 15, batch_size: 64}
