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
    Every rank writes this same checkpoint with `{call}`. Each truncates what the others have written, so it can be left
    corrupt, or be read half-written. Write on rank 0 only, or put the rank into the name.
  own: >-
    Every rank writes its own RNG state to this same file with `{call}`, so only one rank's is kept, and a resume gives it
    to all. Put the rank into the name.
  read: >-
    Every rank writes this same file with `{call}`, and the job reads it back. The reader can find it empty, half-written
    or filled by another rank. Write on rank 0 only and add a barrier, or put the rank into the name.
  refused: >-
    Every rank raises if this folder exists, and `{call}` makes it with no barrier between. A slow rank finds the folder of
    a fast one, and ends the job. Put a barrier between the test and the call.
  change: >-
    Every rank runs `{call}` on this same path. All but the fastest can fail with {error}, which ends the job. Do it on
    rank 0 only, with a barrier after it if the others need the result.
  per-node: >-
    One rank of every node runs `{call}` on this same path. On a shared file system they race as soon as the job has
    two nodes. Test the global rank, unless the path is on each node's own disk.
what: |
  All ranks of a distributed program do one of these to a path that does not hold the rank:

  - write a model's, an optimizer's or a generator's state;
  - make a call that only one of them can win: `mkdir`, link, rename, delete, `copytree` or `open(path, "x")`;
  - raise if a folder exists and then make it, with no barrier between;
  - write any other file that the job reads back, if no barrier lies between or the content differs by rank (a warning).

  It is a warning when the callers of the function are not in view, when one rank per node does it, or when a folder is
  made after a test that it is missing. Equal weights from each node are reported only if the program also loads or
  renames that path.

  Not reported: a config, log, marker or cache that all ranks write and the job does not read back; `exist_ok=True`,
  `ignore_errors=True`, a caught `OSError`, appending, a file lock, savers that divide the work among the ranks
  themselves, and code in which rank 0 goes first while the others wait at a barrier.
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
