why: DCP keeps one copy of a key that all ranks have, so they resume with the same random stream.
fails: this is another rank's stream
fix: unsafe
