# Your own network: give model._target_= and its arguments.
