# @package _global_
defaults:
  - override /data: cifar10
  - override /model: speednet
  - override /recipe: speednet
  - override /augment: basic

epochs: 10
batch_size: 1000
lr: 0.17
tta: full
data: {val_fraction: 0}
model: {width: [64, 256, 256]}
recipe: {adam_ratio: 0.15}
