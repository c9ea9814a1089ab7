def weights_of(model):
    return model.state_dict()


def on_cpu(model):
    return {name: tensor.cpu() for name, tensor in weights_of(model).items()}


def snapshot(model, step):
    return {"model": on_cpu(model), "step": step}
