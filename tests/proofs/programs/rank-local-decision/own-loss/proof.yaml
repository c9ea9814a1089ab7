why: Each rank judges by its own loss, so only some of them gather.
hangs: model.state_dict()
