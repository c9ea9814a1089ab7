code: FSDP306
name: format-mismatch
summary: A checkpoint is saved in one layout and loaded as another.
runs: [static, watch]
messages:
  folder: >-
    This path is a sharded checkpoint, which is a directory, so `{call}` fails with "IsADirectoryError" once training is
    over. Load it through the strategy that wrote it, consolidate it first, or save in the full format.
  file: >-
    This path is a single `torch.save` file, but `{call}` expects a directory of shards, and fails with a
    CheckpointException. Read it with `torch.load`, or write it with `dcp.save`.
  no-state: >-
    Under FSDP, `fabric.load` needs the objects to restore, and without them fails with "ValueError: Got
    FSDPStrategy.load_checkpoint(..., state=None)". Pass a state that holds the model.
  fsdp2: >-
    These are whole tensors, but the model is sharded with FSDP2. The load fails with "got mixed torch.Tensor and DTensor".
    Use `set_model_state_dict(model, state, options=StateDictOptions(full_state_dict=True))`, or load before sharding.
  optimizer: >-
    This optimizer state is gathered, but the optimizer holds one rank's shards, so the resume fails. Convert it with
    `FSDP.optim_state_dict_to_load`, or use `set_optimizer_state_dict` with `full_state_dict=True`.
  layout: >-
    This state was taken in the {saved} layout, but the load expects the {expected} one, so the resume fails with "Error(s)
    in loading state_dict". Use the same state dict type on both sides.
what: |
  A sharded checkpoint directory that is opened as a file, or the reverse; whole tensors given to the `load_state_dict` of
  an FSDP2 model or a sharded optimizer; and FSDP1 state dict types that differ between the save and the load.

  Loading before sharding, and whole tensors into FSDP1 in its default mode, are not reported.
why: |
  Each of these raises, but only at the resume or the export, when the run that wrote the checkpoint is long over. Fabric's
  FSDP strategy writes a directory by default, even to a name that ends in `.ckpt`.
bad: |
  torch.save(nn.Linear(8, 8).state_dict(), "pretrained.pt")
  model = nn.Linear(8, 8)
  fully_shard(model)
  model.load_state_dict(torch.load("pretrained.pt"))
good: |
  torch.save(nn.Linear(8, 8).state_dict(), "pretrained.pt")
  model = nn.Linear(8, 8)
  model.load_state_dict(torch.load("pretrained.pt"))
  fully_shard(model)
fix: unsafe
fix_safety: |
  The fix loads through `set_model_state_dict`. That is unsafe, since the setter passes over weights that a file of
  whole tensors lacks. So is converting optimizer state. The format of a save is never changed, since a full one needs
  more memory.
when_to_ignore: |
  When another program converts the checkpoint in place between the save and the load.
versions: Every release of FSDP. Lightning writes sharded directories from 2.1.
