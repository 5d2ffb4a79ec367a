flip: true
shift: 0.125
mixup: 0.2
cutmix: 1.0
