why: This strategy replaces the parameters, even in a joint `setup`.
fails: the weights did not change
fix: safe
family: lightning
