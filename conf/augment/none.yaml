# No augmentation.
flip: false
