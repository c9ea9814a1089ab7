import torch.distributed as dist
import torch.distributed.checkpoint as dcp
#+ from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict
from torch.distributed.fsdp import fully_shard
from torch.optim import AdamW

from tiny import build_model, cpu_mesh, train

dist.init_process_group("gloo")
model = fully_shard(build_model(), mesh=cpu_mesh())
optimizer = AdamW(model.parameters())
train(model, optimizer)
dcp.save({"optimizer": optimizer.state_dict()}, checkpoint_id="ckpt")  #-
#+ dcp.save({"optimizer": get_optimizer_state_dict(model, optimizer)}, checkpoint_id="ckpt")

resumed = AdamW(model.parameters())
state = {"optimizer": resumed.state_dict()}  #-
#+ state = {"optimizer": get_optimizer_state_dict(model, resumed)}
dcp.load(state, checkpoint_id="ckpt")  #!
resumed.load_state_dict(state["optimizer"])  #-
#+ set_optimizer_state_dict(model, resumed, state["optimizer"])
assert [each["step"] for each in resumed.state.values()] == [3] * 4, "the moments were not restored"
