code: FSDP106
name: optimizer-shard-saved
summary: One rank's part of the optimizer state is written as if it were all of it.
runs: [static, guard, watch]
outranks: [FSDP105]
messages:
  one-file: >-
    `{path}` holds only this rank's part of the optimizer state, and `{call}` writes one file. It loads without an error,
    and every rank silently resumes with one rank's moments. Gather on all ranks with `get_optimizer_state_dict` or
    `FSDP.optim_state_dict`, and restore with the matching setter.
  replicas: >-
    `{path}` holds flat slices of the optimizer state, which `{call}` takes for replicas, keeping one. Every rank silently
    resumes with one rank's moments. Use `get_optimizer_state_dict` and `set_optimizer_state_dict`.
  fabric: >-
    `{path}` is one rank's part of the optimizer state, which `{call}` cannot gather. Every rank silently resumes with rank
    0's moments; with the model as a state dict too, the save fails with "Could not find a FSDP model in the provided
    checkpoint state". Pass the model and the optimizer as objects.
what: |
  `optimizer.state_dict()` of a sharded model that goes to one file or to `fabric.save`. Under FSDP1 it is also wrong in
  `torch.distributed.checkpoint`.

  DDP, a file per rank, and an optimizer that keeps no state are not reported.
why: |
  Each rank's optimizer has moments for its own shard alone. The shapes agree from rank to rank, so the file loads
  everywhere, and all ranks but one go on with moments that belong to other weights.
bad: |
  model = FSDP(nn.Linear(8, 8))
  optimizer = torch.optim.AdamW(model.parameters())
  state = optimizer.state_dict()
  if dist.get_rank() == 0:
      torch.save(state, "optimizer.pt")
good: |
  model = FSDP(nn.Linear(8, 8))
  optimizer = torch.optim.AdamW(model.parameters())
  state = FSDP.optim_state_dict(model, optimizer)
  if dist.get_rank() == 0:
      torch.save(state, "optimizer.pt")
fix: mixed
fix_safety: |
  For `fabric.save`, the fix passes the objects themselves; it is safe when a load of that very path is in view.
  Elsewhere there is no fix, since both sides and the file's format change, and the new call is a collective.
when_to_ignore: |
  When the job only ever runs on one rank, or nothing ever resumes from this state.
versions: Every release of FSDP.
