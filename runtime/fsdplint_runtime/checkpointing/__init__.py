"""The parts of `Checkpointer`."""
