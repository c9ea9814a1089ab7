why: What looks like an attribute is a gather.
hangs: self.model.state_dict()
