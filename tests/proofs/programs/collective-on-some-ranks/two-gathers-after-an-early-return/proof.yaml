why: The other ranks have left the function when rank 0 gathers.
hangs: model.state_dict()
fix: safe
