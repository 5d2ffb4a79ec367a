flip: true
shift: 0.125
rotation: 10
jitter: 0.25
cutout: 0.3
