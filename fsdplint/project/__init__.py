"""What a project is made of: its root, its files and their text."""
