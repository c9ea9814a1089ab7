"""Works out once, from the history of a walk, how the program finds its checkpoint and where it goes on."""
