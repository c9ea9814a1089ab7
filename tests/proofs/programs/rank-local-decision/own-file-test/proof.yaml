why: Rank 0 has made the folder by the time rank 1 looks, so rank 1 skips the barrier.
hangs: dist.barrier()
