"""Turns live objects into the facts that the rules read. Nothing here communicates or changes an object."""
