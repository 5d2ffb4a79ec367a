crop: 24
flip: true
standardize: true
noise: 0.01
