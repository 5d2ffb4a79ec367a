# @package _global_
defaults:
  - photos
  - _self_

data:
  _target_: cnnlab.data.photos.module.Weather
