why: The test run builds the layers again, and scores random weights.
fails: this is the loss of an untrained model
fix: unsafe
family: lightning
