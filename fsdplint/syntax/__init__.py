"""Source text to small plain trees, and back to positions."""
