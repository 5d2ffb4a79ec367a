"""Files to uint8 arrays, to a split, to augmented batches."""
