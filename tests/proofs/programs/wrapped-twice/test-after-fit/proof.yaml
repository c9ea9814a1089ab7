why: With no policy, the second call flattens parameters that are flat already.
fails: must be a matrix
family: lightning
