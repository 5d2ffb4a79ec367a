"""What labelling tools and data hubs export, each recognised by its own marks."""
