why: Every rank writes a part of a DeepSpeed checkpoint.
hangs: engine.save_checkpoint(
fix: safe
family: deepspeed
pinned: deepspeed
