"""Fixes that several rules offer, or that edit both a save and its loads."""
