"""`cnnlab review`: queues of photos, the sheet that holds the decisions, and their page."""
