"""Finds the checkpoint faults that crash, hang or corrupt FSDP training, before launch."""

__version__ = "0.1.0"
