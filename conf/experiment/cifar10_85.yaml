# @package _global_
defaults:
  - override /data: cifar10
  - override /model: speednet
  - override /recipe: speednet
  - override /augment: none

epochs: 2
batch_size: 384
lr: 0.16
tta: true
data: {val_fraction: 0}
model: {width: [32, 64, 96]}
augment: {flip: true, start_scale: 0.75}
