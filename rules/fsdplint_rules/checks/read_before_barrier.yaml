code: FSDP204
name: read-before-barrier
summary: One rank writes what others read, with nothing between to make them wait.
runs: [static, watch]
messages:
  read: >-
    Only {who} writes this path, and nothing makes the other ranks wait for it before `{call}`. They can fail with
    `FileNotFoundError`, or read an old or half-written file. Put a barrier between the write and the read.
  queued: >-
    Only {who} writes this path, and what lies between it and `{call}` does not stop the other ranks: an optimizer step, a
    tensor collective under NCCL and one with `async_op=True` all return at once. Put a barrier before the read.
  folder: >-
    Only {who} makes this folder, and nothing makes the other ranks wait for it before `{call}` writes into it. They can
    fail with `FileNotFoundError`. Put a barrier between the two, or make the folder on all ranks with `exist_ok=True`.
what: |
  A read of a path that another rank writes earlier in the same program, with no collective or training step between
  the two. It is a warning if all that lies between returns before the ranks have met, as NCCL's tensor collectives do
  until a value is read with `.item()` or the like. A write into a folder that only another rank makes is a warning too.
why: |
  The ranks that skip the write get to the read first. The race is sometimes won, so it can pass on a small model and
  fail when the checkpoint takes longer to write.
bad: |
  dist.init_process_group()
  if dist.get_rank() == 0:
      torch.save({"step": 1}, "last.pt")
  checkpoint = torch.load("last.pt")
good: |
  dist.init_process_group()
  if dist.get_rank() == 0:
      torch.save({"step": 1}, "last.pt")
  dist.barrier()
  checkpoint = torch.load("last.pt")
fix: mixed
fix_safety: |
  A barrier is added after the guarded block, under `is_initialized()` if the process group's start can be skipped. It
  is safe when all ranks are shown to get to that block, and unsafe otherwise. There is no fix under a test of the
  rank's own data, when some caller is one rank alone, or with no `init_process_group` in view. Nor is there one
  when the block may leave the file open, or a thread or an asynchronous save still writing it: close the file or wait
  for the writer first, and put the barrier after that.
when_to_ignore: |
  When the ranks wait for each other by other means than a collective.
versions: All.
