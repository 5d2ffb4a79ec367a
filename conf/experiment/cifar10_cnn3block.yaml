# @package _global_
defaults:
  - override /data: cifar10
  - override /model: cnn3block
  - override /recipe: adam
  - override /augment: none

epochs: 50
batch_size: 128
model: {keras: true, dropout: 0.25}
recipe: {eps: 1.0e-7}
