why: Fabric takes rank 0's dict for plain data, so the checkpoint holds no state for an optimizer to load.
fails: "KeyError: 'optimizer'"
fix: safe
family: lightning
