"""A user's own photos: finding, labelling, decoding and splitting them."""
