# @package _global_
lr: 0.003
recipe: {optimizer: adamw, weight_decay: 0.05, schedule: one_cycle, label_smoothing: 0.1}
