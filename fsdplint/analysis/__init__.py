"""Follows models, optimizers, schedulers and ranks through a program, and emits facts."""
