flip: true
shift: 0.0625
