# @package _global_
model:
  network: weather_cnn
  symmetric: true
  batch_norm: false
  dropout: 0
