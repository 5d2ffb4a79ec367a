# For writing, which a mirror would change.
shift: 0.05
rotation: 10
