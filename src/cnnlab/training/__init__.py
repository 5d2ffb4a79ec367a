"""`train(config)`, its parts, and the searches that loop over it."""
