# @package _global_
defaults:
  - override /data: mnist
  - override /model: mnist_cnn
  - override /recipe: adam
  - override /augment: none

epochs: 5
batch_size: 64
data: {val_from: end, val_fraction: 0.2}
model: {keras: true}
recipe: {eps: 1.0e-7}
