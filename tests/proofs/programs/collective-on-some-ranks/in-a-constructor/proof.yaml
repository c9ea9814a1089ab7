why: Building the object gathers, and only rank 0 builds it.
hangs: model.state_dict()
