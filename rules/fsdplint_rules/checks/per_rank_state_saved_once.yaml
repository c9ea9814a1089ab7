code: FSDP110
name: per-rank-state-saved-once
summary: RNG state or a data position is saved once for all ranks.
runs: [static, guard, watch]
messages:
  one-key: >-
    `{path}` is this rank's {what}, but all ranks give it the same key. `{call}` takes it for a replica and keeps one copy,
    so after a resume every rank silently has the same. Put the rank in the key.
  shared: >-
    Every rank is given rank 0's generator state here, although each had a seed of its own. From now on all ranks silently
    draw the same dropout, noise and samples. Save each rank's state, and give it back to that rank.
what: |
  A plain value that differs by rank, such as the result of `torch.get_rng_state()`, under a key that does not hold the
  rank, in a `torch.distributed.checkpoint` save. A `StatefulDataLoader`'s position is a warning, unless the loader has a
  sampler or shuffles: it then counts batches, and all ranks have the same.

  Also one rank's generator state that is saved in any other way and restored on every rank, if the ranks had seeds of
  their own and are not seeded again.
why: |
  DCP writes each plain value once, from a rank of its choice. After a resume all ranks draw the same dropout masks, or
  read the same data.
bad: |
  dcp.save({"rng": torch.get_rng_state()}, checkpoint_id="checkpoint")
good: |
  dcp.save({f"rng_{dist.get_rank()}": torch.get_rng_state()}, checkpoint_id="checkpoint")
fix: unsafe
fix_safety: |
  The fix puts the rank in the key, in the save and in the loads in view; where no process group may exist, that rank is
  0. It is unsafe: older checkpoints lack the new keys, and so does a resume on more ranks.
when_to_ignore: |
  When the value is the same on all ranks, for example because they share one seed and draw in step.
versions: Every release of `torch.distributed.checkpoint`.
