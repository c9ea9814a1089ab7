"""An abstract interpreter for Python. What a program does to train plugs in through `hooks.Hooks`."""
