why: The dict that DCP fills has no name, so nothing can read it.
fails: nothing was restored
fix: safe
