"""Puts saved values into live objects, in two phases: read and check everything, then change everything."""
