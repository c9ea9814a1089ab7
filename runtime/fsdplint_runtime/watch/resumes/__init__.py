"""Follows a load to the first steps and saves after it, and turns what is seen into the facts of a resume."""
