why: The optimizer resumes, but its schedule starts again.
fails: the resumed run differs
fix: unsafe
ranks: 1
