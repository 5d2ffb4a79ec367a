"""Local pages and endpoints, on FastAPI."""
