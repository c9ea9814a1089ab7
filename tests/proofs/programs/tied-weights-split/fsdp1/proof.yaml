why: Each unit flattens its own copy of the shared weight, and the copies drift apart.
fails: the tie is broken
