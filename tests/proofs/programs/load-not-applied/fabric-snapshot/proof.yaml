why: Fabric loads into the state dict that it was given, not into the model that it came from.
fails: the weights were not restored
fix: safe
family: lightning
ranks: 1
