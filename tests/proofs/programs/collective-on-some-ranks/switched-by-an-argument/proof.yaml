why: The helper ends in a barrier unless it is told not to.
hangs: dist.barrier()
