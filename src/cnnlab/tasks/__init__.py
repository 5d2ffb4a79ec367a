"""One class to an image, or any number of tags: all that differs between the two."""
