why: The gather hangs, and must keep its state dict type when it leaves the guard.
hangs: model.state_dict()
fix: safe
