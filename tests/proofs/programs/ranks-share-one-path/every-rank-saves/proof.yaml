why: The slowest rank's file stays. The write needs a guard, and the gather inside it must not get one.
fails: rank 1 overwrote the file
fix: unsafe
