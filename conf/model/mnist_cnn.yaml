# @package _global_
model:
  network: mnist_cnn
