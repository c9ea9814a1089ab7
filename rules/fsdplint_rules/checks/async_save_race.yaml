code: FSDP206
name: async-save-race
summary: An asynchronous save is dropped, published early, or has no CPU backend of its own.
runs: [static, watch]
messages:
  dropped: >-
    The future of this asynchronous save is dropped. The checkpoint has no `.metadata` yet when the next lines run or the
    job ends, and a failed write raises nothing. Keep the future, and call `.result()` before the next save and at exit.
  never: >-
    Nothing waits for this asynchronous save. The job can end while the checkpoint has no `.metadata`, and a failed write
    raises nothing. Call `.result()` on the future before the next save and at exit.
  last: >-
    Each asynchronous save is waited for before the next, but nothing waits for the last. The job can end while that
    checkpoint has no `.metadata`, and a failed write raises nothing. Call `.result()` on the future at exit too.
  backend: >-
    The process group has only NCCL, so the first checkpoint crashes with "A CPU backend must be enabled for async save".
    Start it with `backend="cpu:gloo,cuda:nccl"`, or pass `process_group=dist.new_group(backend="gloo")`, made once.
  early: >-
    `{call}` uses the checkpoint while the asynchronous save is still writing it. A reader, or a resume after a crash, finds
    a folder with no `.metadata`. Call `.result()` on the future first.
  pruned: >-
    `{call}` deletes while an asynchronous save is still running. If the job dies now, the new checkpoint is incomplete and
    the old one may be gone. Call `.result()` on the future before pruning.
  group: >-
    This save runs its collectives from a background thread, on the process group that training goes on using. The two can
    interleave differently on each rank, and hang. Pass `process_group=dist.new_group(backend="gloo")`, made once.
what: |
  A `dcp.async_save` on a group that has only NCCL; one whose future is dropped, or not waited for at exit; a `latest`
  link, a rename, a read or the deletion of an earlier checkpoint that comes before the wait; and a save that overlaps
  training on the same gloo group. Pruning and the shared group are risks rather than certain failures, and are warnings.

  Not reported: a group with a backend for each device, and pruning that picks from a listing of the folder, which is
  taken to keep two checkpoints or more.
why: |
  The call returns once the tensors are staged in memory. The files, and last of all `.metadata`, appear later, and errors
  reach only the future. Until then, the folder is not a checkpoint.
bad: |
  model = nn.Linear(8, 8)
  future = dcp.async_save({"model": model}, checkpoint_id="step-100")
  os.symlink("step-100", f"latest-{dist.get_rank()}")
  future.result()
good: |
  model = nn.Linear(8, 8)
  future = dcp.async_save({"model": model}, checkpoint_id="step-100")
  future.result()
  os.symlink("step-100", f"latest-{dist.get_rank()}")
fix: unsafe
fix_safety: |
  The fix waits right after the save, also where a stager makes the result an `AsyncSaveResponse`. That is correct, but
  it gives up the overlap with training, so it is unsafe.
when_to_ignore: |
  For pruning, when you always keep an older complete checkpoint. For the group, when training runs on NCCL and the save on
  the same group's gloo backend.
versions: Every release that has `async_save`. The hang on a shared group is reported by users, and was not reproduced.
