import argparse

import torch
import torch.distributed as dist
from torch import nn
from torch.testing import assert_close

from parallel import distribute
from tiny import build_model


class Run:
    def __init__(self, args):
        self.args = args
        self.model = distribute(build_model(), args)

    def clipped_backward(self):
        self.model(torch.ones(4, 8)).sum().backward()
        #+ if not self.args.replicate:
            #+ return self.model.clip_grad_norm_(1.0)
        return nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)  #!


dist.init_process_group("gloo")
parser = argparse.ArgumentParser()
parser.add_argument("--replicate", action="store_true")
norm = Run(parser.parse_args()).clipped_backward()

whole = build_model()
whole(torch.ones(4, 8)).sum().backward()
assert_close(norm, nn.utils.clip_grad_norm_(whole.parameters(), 1.0), msg="the norm is that of one shard")
