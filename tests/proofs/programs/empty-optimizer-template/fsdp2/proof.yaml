why: DCP loads only the keys that the template has, and a new optimizer has no moments.
fails: the moments were not restored
fix: unsafe
