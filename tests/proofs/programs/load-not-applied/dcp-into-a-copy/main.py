import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_model_state_dict
#+ from torch.distributed.checkpoint.state_dict import set_model_state_dict
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
dcp.save({"model": get_model_state_dict(model)}, checkpoint_id="ckpt")

restored = FSDP(build_model(seed=1), device_id=CPU)
state = {"model": get_model_state_dict(restored)}
dcp.load(state, checkpoint_id="ckpt")  #!
#+ set_model_state_dict(restored, state["model"])
assert_close(restored.state_dict(), model.state_dict(), msg="the weights were not restored")
