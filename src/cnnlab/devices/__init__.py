"""Hardware, precision, ranks, and the state of the process."""
