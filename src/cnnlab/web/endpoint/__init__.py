"""`cnnlab serve`: answers over HTTP."""
