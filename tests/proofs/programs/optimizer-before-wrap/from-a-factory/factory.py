from torch.optim import AdamW


def make_optimizer(model, lr):
    matrices = [weight for weight in model.parameters() if weight.ndim > 1]
    vectors = [weight for weight in model.parameters() if weight.ndim == 1]
    return AdamW([{"params": matrices}, {"params": vectors, "weight_decay": 0.0}], lr=lr)  #!
