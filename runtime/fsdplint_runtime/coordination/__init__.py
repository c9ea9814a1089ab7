"""How the ranks of one call meet, and agree on its outcome."""
