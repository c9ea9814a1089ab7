code: FSDP102
name: stateful-object-pickled
summary: An optimizer, scheduler, scaler or data loader is pickled whole.
runs: [static, guard, watch]
outranks: [FSDP108]
messages:
  rejected: >-
    `{path}` is the {kind} itself. `{call}` writes it, but the load fails with "UnpicklingError: Weights only load
    failed". Save its `state_dict()`, and restore that with `load_state_dict`.
  detached: >-
    `{path}` is the {kind} itself. What loads is a copy that is bound to its own copies of the parameters, so after a
    resume it silently no longer affects the model. Save its `state_dict()`, and restore that with `load_state_dict`.
  fragile: >-
    `{path}` is the {kind} itself. The default `torch.load` rejects such a file with "Weights only load failed", and a
    loaded copy is not bound to the live model. Save its `state_dict()` instead.
  shards: >-
    `{path}` is the {kind} of a sharded model, so `{call}` pickles this rank's shards along with it, and the copy cannot
    drive the model after a resume. Save a scheduler's `state_dict()`, and gather an optimizer's state with
    `get_optimizer_state_dict` on all ranks.
  wrapper: >-
    `{path}` is Fabric's optimizer wrapper, so `{call}` crashes at the first save with "PicklingError: Can't pickle
    <class 'lightning.fabric.wrappers.Fabric...'>". Save its `state_dict()`, or use `fabric.save`.
  nested: >-
    `{path}` is the {kind} itself, below the top level of the state, where `{call}` pickles it instead of taking its
    state. The resume then fails with "Weights only load failed", or silently restores nothing. Give it a top-level key.
  old-fabric:
    text: >-
      Before Lightning 2.1, `{call}` pickles the {kind} at `{path}` whole: the save or the load fails, or the resume
      silently leaves the live object untouched. Save its `state_dict()`, or require `lightning>=2.1`.
    affects: {lightning: "<2.1"}
    warn_if_allowed: true
what: |
  An optimizer, scheduler, gradient scaler or data loader that `torch.save` pickles as an object, or that is nested in a
  list or dict where Fabric or `torch.distributed.checkpoint` does not convert it.

  It is not reported at the top level of a Fabric or DCP state, when the reader only takes `.state_dict()` from the
  copy, or when the model is in the same pickle and loads with it.
why: |
  A pickled optimizer carries its own copies of the parameters, and a pickled scheduler its own copy of the optimizer.
  Used after a resume, they step those copies: the loss or the learning rate stops moving, and nothing is raised.
bad: |
  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  torch.save({"optimizer": optimizer}, "last.pt")
  optimizer = torch.load("last.pt", weights_only=False)["optimizer"]
good: |
  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  torch.save({"optimizer": optimizer.state_dict()}, "last.pt")
  optimizer.load_state_dict(torch.load("last.pt")["optimizer"])
fix: mixed
fix_safety: |
  The fix saves the state dict, and turns loads in view into `load_state_dict`; `None` stays `None`. It is safe when the
  save cannot succeed as written, or when the loads in view expect a state dict and none in the project can take the
  object. Otherwise the file's format changes, and it is unsafe. There is no fix for nested entries, for the optimizer
  of a sharded model, or where one expression gives values of several types.
when_to_ignore: |
  When a reader that the linter cannot see takes only `.state_dict()` from the loaded object.
versions: |
  Every release of torch. Fabric converts top-level schedulers and other stateful objects from Lightning 2.1; a project
  that does not rule out older releases gets a warning.
