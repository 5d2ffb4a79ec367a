# @package _global_
defaults:
  - override /model: mnist_cnn
  - override /augment: digits

data:
  _target_: cnnlab.data.mnist.Mnist
usual: {epochs: 5, batch_size: 128}
