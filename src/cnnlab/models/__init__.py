"""Networks, the LightningModule around them, optimisers and freezing."""
