# @package _global_
defaults:
  - override /data: cifar10
  - override /model: speednet
  - override /recipe: speednet
  - override /augment: basic

epochs: 14
batch_size: 512
lr: 0.13
tta: full
data: {val_fraction: 0}
model: {width: [64, 256, 256]}
augment: {start_scale: 0.75}
