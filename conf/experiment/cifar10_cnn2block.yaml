# @package _global_
defaults:
  - override /data: cifar10
  - override /model: cnn2block
  - override /recipe: adam
  - override /augment: none

epochs: 5
batch_size: 32
model: {keras: true, dropout: 0.25}
recipe: {eps: 1.0e-7}
