code: FSDP101
name: module-in-checkpoint
summary: A module is pickled whole, instead of its state dict.
runs: [static, guard, watch]
outranks: [FSDP108]
messages:
  fsdp1: >-
    `{path}` is a module wrapped with {wrapper}, so `{call}` crashes at the first save with "cannot pickle 'module'
    object". Call `state_dict()` on the wrapper, on all ranks, and save that.
  fsdp2: >-
    `{path}` is a module sharded with {wrapper}, so `{call}` crashes at the first save with "PicklingError: Can't
    pickle". Save `get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))`, called on all ranks.
  slices: >-
    `{path}` is a module inside {wrapper}. If `{call}` can pickle it at all, the file holds only this rank's slices of
    the weights. Gather a state dict from the root on all ranks, and save that.
  nested: >-
    `{path}` is a module below the top level of the state, where `{call}` pickles it instead of taking its state. The
    resume then fails with "Weights only load failed", or silently leaves the live module untouched. Give it a
    top-level key.
  rejected: >-
    `{path}` is a whole module. `{call}` writes it, but the load fails with "UnpicklingError: Weights only load failed".
    Save its `state_dict()` instead.
  fragile:
    text: >-
      `{path}` is a whole module. The default `torch.load` rejects such a file with "Weights only load failed", and
      `{call}` will crash once the model is sharded. Save its `state_dict()` instead.
    affects: {torch: ">=2.6"}
what: |
  A module that is reachable from what `torch.save` or `pickle` writes, or that sits where Fabric or
  `torch.distributed.checkpoint` does not call `state_dict()` on it.

  It is an error if the module is sharded, or if a load that will reject it is in view. Otherwise it is a warning, unless
  a load in view takes pickled objects or runs under `safe_globals`, or the project pins a torch that loads them by
  default. A module at the top level of a Fabric or DCP state is the intended input of those savers, and is not reported.
why: |
  An FSDP module holds process groups and generated classes, which cannot be pickled, so the job dies at its first
  checkpoint. A plain or DDP module pickles, but the file then depends on the source layout and needs
  `weights_only=False`, which lets it run code.
bad: |
  model = FSDP(nn.Linear(8, 8))
  checkpoint = {"model": model, "epoch": 1}
  if dist.get_rank() == 0:
      torch.save(checkpoint, "last.pt")
good: |
  model = FSDP(nn.Linear(8, 8))
  checkpoint = {"model": model.state_dict(), "epoch": 1}
  if dist.get_rank() == 0:
      torch.save(checkpoint, "last.pt")
fix: mixed
fix_safety: |
  The fix saves the state dict, and turns loads in view into `load_state_dict`. It is safe when the module is not
  sharded, every load in view already expects a state dict, and no load in the project can take a pickled object.
  Otherwise it is unsafe: the file's format changes, and for a sharded module it adds a gather that every rank must
  reach.
when_to_ignore: |
  When you export an unsharded model for a trusted reader that loads it with `weights_only=False` on purpose.
versions: Every release of FSDP. `torch.load` rejects modules by default from torch 2.6.
