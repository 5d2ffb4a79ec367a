# @package _global_
defaults:
  - override /data: weather
  - override /model: weather_cnn
  - override /recipe: adam
  - override /augment: none

epochs: 20
batch_size: 16
lr: 0.0005
data: {size: 96}
