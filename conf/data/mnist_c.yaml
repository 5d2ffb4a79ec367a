# @package _global_
defaults:
  - /cnnlab/mnist_c
  - override /model: mnist_cnn
  - override /augment: digits

data:
  _target_: cnnlab.data.mnist_c.MnistC
usual: {epochs: 5, batch_size: 128}
