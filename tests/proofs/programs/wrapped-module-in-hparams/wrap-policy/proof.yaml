why: The policy wraps the children of a module that the hyperparameters hold, and the first checkpoint pickles them.
fails: cannot pickle 'module' object
fix: unsafe
family: lightning
