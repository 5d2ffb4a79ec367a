# @package _global_
defaults:
  - override /data: cifar10
  - override /model: cnn3block
  - override /recipe: adam
  - override /augment: crop24

epochs: 20
batch_size: 128
data: {val_from: end, val_fraction: 0.1}
model: {keras: true}
recipe: {eps: 1.0e-7}
