code: FSDP301
name: load-not-applied
summary: Loaded state never reaches the live object.
runs: [static, watch]
messages:
  template: >-
    `dcp.load` fills `{path}`, which is a copy, and nothing puts it into the {kind}. The job silently goes on with the
    {kind} as it was. Pass it to `load_state_dict` or to the matching `set_*_state_dict` after the load.
  settings: >-
    `dcp.load` fills the optimizer's moments in place, but its learning rate and other settings stay in `{path}`, and are
    silently lost. Pass it to `set_optimizer_state_dict` after the load.
  snapshot: >-
    `{path}` is a snapshot. `fabric.load` replaces the entry, and nothing reads it back, so the {kind} is silently not
    restored. Pass the object itself, or call `load_state_dict` on the entry after the load.
  plain: >-
    `fabric.load` replaces the entry `{path}` and leaves the {kind} that stood there as it was. Nothing reads the entry back,
    so the saved value is silently lost. Read it from the state dict after the load.
  dropped: >-
    `load_from_checkpoint` builds a new module, and its result is dropped, so nothing is restored. Called on an instance,
    it raises `TypeError` in current versions. Call it on the class, and keep what it returns.
  skipped:
    text: >-
      From a sharded checkpoint, `fabric.load` restores only modules and optimizers. It replaces `{path}` with a dict, and
      the {kind} silently stays at step 0. Leave it out of the state, and pass its entry of the returned dict to
      `load_state_dict`.
    affects: {lightning: ">=2.1"}
what: |
  Four ways in which a load succeeds and restores nothing:

  - a dict that `dcp.load` fills is never given to a setter. Weights of plain, DDP and FSDP2 modules load in place, and
    stateful objects restore themselves; FSDP1 weights, schedulers and optimizer settings do not;
  - an entry given to `fabric.load` is a snapshot, a placeholder or a number, and is never read back;
  - a scheduler or other stateful object is in the state of a sharded `fabric.load`;
  - the module that `load_from_checkpoint` builds is dropped.
why: |
  These loaders write into the dict that they are given. Whatever in it is not the live object itself must be carried over
  by hand. Nothing is raised, and the run restarts that part from scratch.
bad: |
  model = FSDP(nn.Linear(8, 8))
  state = {"model": get_model_state_dict(model)}
  dcp.load(state, checkpoint_id="checkpoint")
good: |
  model = FSDP(nn.Linear(8, 8))
  state = {"model": get_model_state_dict(model)}
  dcp.load(state, checkpoint_id="checkpoint")
  set_model_state_dict(model, state["model"])
fix: mixed
fix_safety: |
  Adding the setter, passing the object, and restoring a scheduler by hand are safe. An entry that only some runs have
  is tested for first, and a template that may leave out some weights is set with `strict=False`. Reading a plain entry
  back into its variable is unsafe, since other code may hold the old value, and so is keeping the module that
  `load_from_checkpoint` builds.
when_to_ignore: |
  When you load only to test that a checkpoint can be read.
versions: Every release of `torch.distributed.checkpoint` and of Fabric. The sharded case is seen from Lightning 2.1 to 2.6.
