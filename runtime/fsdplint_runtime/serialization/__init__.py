"""Turns values into data that `torch.load(weights_only=True)` accepts, and back.

A conversion returns a note that says what the value was. Notes are stored, so their keys are part of the format.
"""
