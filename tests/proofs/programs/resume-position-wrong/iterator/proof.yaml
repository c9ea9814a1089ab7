why: The iterator keeps the position that the loader had before its restore.
fails: the resumed run reads 0
fix: unsafe
ranks: 1
