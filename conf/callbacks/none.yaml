# None but those that every run has.
