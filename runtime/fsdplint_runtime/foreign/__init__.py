"""Checkpoints that `save` did not write: a reader for each format, and what fits their contents to a live state."""
