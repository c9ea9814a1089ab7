why: In torch 1.13 to 2.0.1, a `CyclicLR` holds a weak reference.
fails: cannot pickle 'WeakMethod' object
fix: safe
ranks: 1
pinned: torch-2.0
