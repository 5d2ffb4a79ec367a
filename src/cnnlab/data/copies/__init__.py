"""Finding the photos that come from one original: search for candidates, then align each pair."""
