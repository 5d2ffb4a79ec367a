defaults:
  - override /recipe: probe

network: pretrained
name: efficientnet_b0.ra_in1k
weights: null  # A local file, in place of the hub.
size: null  # The backbone's own, unless given.
