code: FSDP205
name: path-differs-by-rank
summary: A collective save goes to a name that each rank makes from its own clock or random source.
runs: [static, guard, watch]
messages:
  scattered: >-
    Each rank makes this path from {source}. `{call}` succeeds, but the shards land in different folders, and the load
    fails with a CheckpointException. Name it after the step, or broadcast rank 0's name.
  refused: >-
    The ranks give different paths, which would scatter the shards, so the guard refuses the save. Name the checkpoint after
    the step, or broadcast rank 0's name.
  root: >-
    Each rank makes this folder's name from {source}, which would scatter the shards, so the guard refuses it. Give all
    ranks one folder, which a restarted job can find again.
what: |
  A sharded save whose path holds a timestamp, a UUID or a temporary directory that every rank computes for itself.
  The root of a `Checkpointer` is also reported when it holds the rank.

  A name that was broadcast is not reported, nor are Lightning and Fabric, which broadcast it themselves.
why: |
  Every rank writes its shard under its own idea of the path, and only rank 0's folder gets the metadata. With a name that
  is accurate to the second, most checkpoints are fine and an occasional one is lost.
bad: |
  model = nn.Linear(8, 8)
  fully_shard(model)
  dcp.save({"model": model}, checkpoint_id=f"checkpoint-{time.time()}")
good: |
  model = nn.Linear(8, 8)
  fully_shard(model)
  dcp.save({"model": model}, checkpoint_id="checkpoint-step-100")
fix: none
fix_safety: There is no automatic fix.
when_to_ignore: |
  When the name is so coarse, such as a date, that you accept the rare run which straddles a change.
versions: Every release of `torch.distributed.checkpoint`.
