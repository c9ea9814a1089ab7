import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.optim import SGD
from torch.testing import assert_close

from tiny import CPU


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(16, 8)
        self.norm = nn.LayerNorm(8)
        self.head = nn.Linear(8, 16, bias=False)
        self.head.weight = self.embed.weight  #!

    def forward(self, tokens):
        return self.head(self.norm(self.embed(tokens)))


dist.init_process_group("gloo")
policy = ModuleWrapPolicy({nn.Embedding, nn.LayerNorm, nn.Linear})  #-
#+ policy = ModuleWrapPolicy({nn.LayerNorm})
model = FSDP(LanguageModel(), auto_wrap_policy=policy, device_id=CPU)
optimizer = SGD(model.parameters(), lr=0.1)
model(torch.arange(8)).pow(2).mean().backward()
optimizer.step()
state = model.state_dict()
assert_close(state["head.weight"], state["embed.weight"], msg="the tie is broken")
