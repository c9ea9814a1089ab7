why: The Trainer's save gathers on all ranks.
hangs: save_checkpoint(
fix: safe
family: lightning
