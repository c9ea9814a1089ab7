import torch


class CheckpointManager:
    def __init__(self, path, **objects):
        self.path = path
        self.objects = objects

    def save(self):
        torch.save({name: each.state_dict() for name, each in self.objects.items()}, self.path)

    def load(self):
        checkpoint = torch.load(self.path)
        for name, each in self.objects.items():
            each.load_state_dict(checkpoint[name])
