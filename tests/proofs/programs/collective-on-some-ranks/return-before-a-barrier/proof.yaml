why: Rank 0 returns from inside its own block, and never comes to the barrier.
hangs: dist.barrier()
fix: safe
