"""Label sheets: their cells, the photos that their rows name, and their columns."""
