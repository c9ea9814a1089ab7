code: FSDP603
name: unusable-checkpoint-path
summary: A URL is written as a local folder, or nothing creates the parent folder.
runs: [static, guard, watch]
messages:
  url: >-
    Lightning's FSDP strategies take this URL for a local path. The checkpoint silently goes to a folder named `{scheme}:` on
    this machine, and nothing reaches the store. Save to a local path, and upload it afterwards.
  export: >-
    This path is a URL, and `export` writes only to a mounted file system, so it refuses the call. Export to a local path,
    and upload the folder afterwards.
  folder: >-
    Nothing here creates `{folder}`, and Fabric's full FSDP format does not. Unless it exists already, the first save crashes
    with "Parent directory {folder} does not exist". Create it first.
what: |
  A checkpoint path with a URL scheme under a Lightning or Fabric FSDP strategy, or given to the guard's `export`. As a
  warning, a `fabric.save` in the full format into a folder that the program never creates.

  DDP handles both, and is not reported. Nor are the guard's `save`, `preflight` and `Checkpointer`, which take URLs.
why: |
  These strategies pass the name through `pathlib.Path` and write it themselves, instead of going through fsspec as the
  others do. A script that worked under DDP loses its checkpoints along with the machine.
bad: |
  fabric = L.Fabric(devices=2, strategy="fsdp")
  model = fabric.setup(nn.Linear(8, 2))
  fabric.save("s3://bucket/last", {"model": model})
good: |
  fabric = L.Fabric(devices=2, strategy="fsdp")
  model = fabric.setup(nn.Linear(8, 2))
  fabric.save("last", {"model": model})
fix: safe
fix_safety: |
  The parent of the path is created before the save, from the same expression. A URL has no fix.
when_to_ignore: |
  When the folder is made by a launch script or a logger, or is part of the repository.
versions: Seen on Lightning 2.6 with fsspec's in-memory store. Real object stores were not tried.
