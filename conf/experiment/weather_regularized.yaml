# @package _global_
defaults:
  - weather
  - _self_

model: {batch_norm: true, dropout: 0.5}
recipe: {schedule: step, step_epochs: 5, step_factor: 0.3}
