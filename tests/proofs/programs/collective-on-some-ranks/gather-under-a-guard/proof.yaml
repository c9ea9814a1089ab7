why: Rank 0 waits in the gather for ranks that wait in the barrier.
hangs: model.state_dict()
fix: safe
