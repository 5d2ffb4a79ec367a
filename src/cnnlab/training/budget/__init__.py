"""`budget=`: the best model that fits a length of time."""
