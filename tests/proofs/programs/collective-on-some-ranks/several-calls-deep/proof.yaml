why: The gather lies three calls and one file below the guard.
hangs: model.state_dict()
