# @package _global_
lr: 0.05
recipe: {optimizer: sgd, weight_decay: 0.0005, schedule: cosine, warmup: 0.1, label_smoothing: 0.1}
