why: The test names no rank, but only rank 0 has a folder.
hangs: model.state_dict()
fix: unsafe
