# @package _global_
defaults:
  - override /data: mnist_c
  - override /model: mnist_cnn
  - override /recipe: adam
  - override /augment: none

finetune: []  # Must be given. A ??? would not replace the base config's null.
freeze: 1
epochs: 5
batch_size: 128
data: {val_from: end, val_fraction: 0.1}
recipe: {eps: 1.0e-7, keep: loss}
