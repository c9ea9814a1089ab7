"""The two formats on disk, and how a new checkpoint takes the place of an old one."""
