"""Numbers to figures, pages, tables and TensorBoard events."""
