import functools

import torch.distributed as dist
from fairscale.nn import FullyShardedDataParallel, auto_wrap, default_auto_wrap_policy, enable_wrap
from torch import nn

dist.init_process_group("gloo")
layers = nn.Sequential(nn.Embedding(20, 8), nn.Linear(8, 8))
excluded = {nn.Embedding, nn.Sequential}
policy = functools.partial(default_auto_wrap_policy, min_num_params=10, exclude_wrap_modules=excluded)
with enable_wrap(wrapper_cls=FullyShardedDataParallel):
    layers = auto_wrap(layers, auto_wrap_policy=policy)
model = FullyShardedDataParallel(layers, flatten_parameters=False)

table = layers[0].weight.detach().clone()  #-
#+ with model.summon_full_params():
    #+ table = layers[0].weight.detach().clone()
assert table.shape == (20, 8), "the table is a slice"
