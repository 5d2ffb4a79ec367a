"""`cnnlab tune`: a search for settings, as a loop over training runs."""
