"""Which findings are shown, and how."""
