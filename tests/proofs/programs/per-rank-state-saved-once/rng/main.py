import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.testing import assert_close

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
state = {"rng": torch.get_rng_state()}  #-
#+ state = {f"rng_{rank}": torch.get_rng_state()}
dcp.save(state, checkpoint_id="ckpt")
expected = torch.randn(4)

dcp.load(state, checkpoint_id="ckpt")
torch.set_rng_state(state["rng"])  #-
#+ torch.set_rng_state(state[f"rng_{rank}"])
assert_close(torch.randn(4), expected, msg="this is another rank's stream")
