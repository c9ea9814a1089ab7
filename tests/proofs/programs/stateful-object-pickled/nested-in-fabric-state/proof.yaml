why: Fabric converts only the top level of the state, and pickles what lies deeper.
fails: Weights only load failed
family: lightning
ranks: 1
