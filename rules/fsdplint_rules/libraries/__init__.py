"""The library models, one file each."""
