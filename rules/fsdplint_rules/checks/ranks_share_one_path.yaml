code: FSDP203
name: ranks-share-one-path
summary: Several ranks write, link, rotate or delete one path.
runs: [static, watch]
outranks: [FSDP105, FSDP106]
messages:
  shards: >-
    Every rank writes its own part of the state to this same file with `{call}`, so all parts but one are silently lost.
    Put the rank into the name, save with `torch.distributed.checkpoint`, or gather first and write on rank 0.
  write: >-
    Every rank writes this same file with `{call}`. They overwrite each other, so the file holds one rank's data or a
    mix of several. Write on rank 0 only, or put the rank into the name.
  change: >-
    Every rank runs `{call}` on this same path. All but the fastest can fail with {error}, which ends the job. Do it on
    rank 0 only, with a barrier after it if the others need the result.
  per-node: >-
    One rank of every node runs `{call}` on this same path. On a shared file system they race as soon as the job has
    two nodes. Test the global rank, unless the path is on each node's own disk.
what: |
  A write, link, rename, delete or `mkdir` that all ranks of a distributed program make on a path that does not hold
  the rank. It is a warning when one rank per node makes it, when the file is not a checkpoint, or when the callers of
  the function are not in view.

  Not reported: `exist_ok=True`, `ignore_errors=True`, a caught `OSError`, appending, a file lock, savers that divide
  the work among the ranks themselves, and code in which rank 0 goes first while the others wait at a barrier.
why: |
  Writers truncate each other's file, and with sharded state all but one rank's part is lost. Of several ranks that
  rename or delete one path, the slower ones find it gone.
bad: |
  dist.init_process_group()
  torch.save(nn.Linear(8, 8).state_dict(), "model.pt")
good: |
  dist.init_process_group()
  if dist.get_rank() == 0:
      torch.save(nn.Linear(8, 8).state_dict(), "model.pt")
fix: unsafe
fix_safety: |
  A `torch.save` is put under a test for rank 0, which also passes where no process group may exist. That is unsafe,
  since other ranks that read the file next now need a barrier. There is no fix when the payload is one rank's part,
  when another caller writes a file for each rank, or after `destroy_process_group`.
when_to_ignore: |
  When every rank has a disk of its own.
versions: All.
