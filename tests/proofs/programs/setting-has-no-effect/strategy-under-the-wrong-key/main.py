from accelerate import Accelerator

from tiny import build_model

strategy = Accelerator().prepare(build_model()).sharding_strategy.name
assert strategy == "SHARD_GRAD_OP", f"the strategy is {strategy}"
