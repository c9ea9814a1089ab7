import torch
from torch import nn

VOCABULARY = 64


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, hidden):
        return hidden + self.mlp(self.norm(hidden))


class TinyLM(nn.Module):
    def __init__(self, width=32, depth=2):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, tokens):
        logits = self.head(self.blocks(self.embedding(tokens)))
        next_tokens = (tokens + 1) % VOCABULARY
        return nn.functional.cross_entropy(logits.flatten(0, 1), next_tokens.flatten())


def random_batch(device):
    return torch.randint(VOCABULARY, (8, 16), device=device)
