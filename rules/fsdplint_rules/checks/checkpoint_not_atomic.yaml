code: FSDP207
name: checkpoint-not-atomic
summary: An automatic resume can meet a half-written checkpoint.
runs: [static, watch]
messages:
  in-place: >-
    This writes over the file that the next start resumes from. A job that is killed during the write has no checkpoint
    left, and every restart fails to read it. Write beside it, then rename with `os.replace`.
  several: >-
    This writes over the files that the next start resumes from. A job that is killed meanwhile is left with a half-written
    file, or with files of different steps. Write each checkpoint to a new folder, and mark or rename it once it is complete.
  newest: >-
    The newest checkpoint is picked by its name, and it has that name before it is complete. After a kill during a save,
    every restart takes the half-written one and fails. Write it under another name and rename it, or test for a marker
    that is written last.
what: |
  A program that resumes by itself, from a file that exists or from the newest entry of a folder, and that writes the
  checkpoint straight under that name.

  It is not reported if the checkpoint is renamed into place, if the old one is first moved or copied, if the program
  tests for a file inside the candidate, or if it falls back on another checkpoint. Nor are a final export, a resume from
  a path that a person gives, and the checkpoints that a Trainer, DeepSpeed or the guard writes. Fabric writes atomically
  only if it does not shard.
why: |
  Pre-emption and time limits strike at any moment, and a large save takes minutes. A job that requeues itself then fails
  at each start, and with a single file the whole run is lost.
bad: |
  import os

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  first = 0
  if os.path.exists("last.pt"):
      checkpoint = torch.load("last.pt")
      model.load_state_dict(checkpoint["model"])
      optimizer.load_state_dict(checkpoint["optimizer"])
      first = checkpoint["step"]
  for step in range(first, 10):
      optimizer.step()
      state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
      torch.save(state, "last.pt")
good: |
  import os

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  first = 0
  if os.path.exists("last.pt"):
      checkpoint = torch.load("last.pt")
      model.load_state_dict(checkpoint["model"])
      optimizer.load_state_dict(checkpoint["optimizer"])
      first = checkpoint["step"]
  for step in range(first, 10):
      optimizer.step()
      state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
      torch.save(state, "last.tmp")
      os.replace("last.tmp", "last.pt")
fix: unsafe
fix_safety: |
  For a single file that one rank writes, the fix saves beside it and renames. It is unsafe, since the disk must hold both
  files, and a link at that path is replaced. Numbered checkpoints have no fix, as the search must also learn to pass over
  drafts. Nor has a checkpoint of several files, which must change together.
when_to_ignore: |
  When the storage shows a file only once it is complete, as an object store does.
versions: Every release of torch, Accelerate and Fabric.
