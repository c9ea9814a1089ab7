"""Records each step of a rank. It reads local shards only, and never calls `state_dict` or a collective."""
