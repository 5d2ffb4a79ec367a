# @package _global_
defaults:
  - /cnnlab/photos
  - override /model: pretrained

data:
  _target_: cnnlab.data.photos.module.Photos
usual: {epochs: 25, batch_size: 32}
