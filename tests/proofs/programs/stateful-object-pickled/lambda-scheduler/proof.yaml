why: A scheduler that holds a lambda cannot be pickled.
fails: Can't pickle <function <lambda>
fix: safe
ranks: 1
