from accelerate import Accelerator
#+ from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

from tiny_llama import TOKENS, build_llama

accelerator = Accelerator()
model = accelerator.prepare(build_llama())
output = model.generate(TOKENS, min_new_tokens=2, max_new_tokens=2)  #-
#+ with FSDP.summon_full_params(model, recurse=False, writeback=False):
    #+ output = model.generate(TOKENS, min_new_tokens=2, max_new_tokens=2)
assert output.shape == (2, 10)
