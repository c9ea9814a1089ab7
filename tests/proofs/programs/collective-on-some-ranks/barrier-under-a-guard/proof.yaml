why: Rank 0 waits in the barrier for ranks that wait in the next backward pass.
hangs: dist.barrier()
fix: safe
