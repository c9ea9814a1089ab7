code: FSDP105
name: model-shard-saved
summary: One rank's part of the weights is written as if it were the whole model.
runs: [static, guard, watch]
messages:
  sharded: >-
    `{path}` holds only this rank's shard of the weights, and `{call}` writes one file. It loads without an error, but
    every rank silently gets the same shard. Gather on all ranks with `get_model_state_dict(model,
    options=StateDictOptions(full_state_dict=True))`, or use `torch.distributed.checkpoint`.
  flat: >-
    `{path}` holds only this rank's flat slices of the weights, and `{call}` keeps one rank's copy. The load fails with
    "size mismatch". Gather from the wrapped model on all ranks; with Accelerate, use `accelerator.get_state_dict(model)`.
  pretrained:
    text: >-
      `{call}` gets this rank's shards of the weights, and crashes with "invalid python storage". Gather them on all ranks
      and pass them as `state_dict=`; with Accelerate, use `accelerator.get_state_dict(model)`.
    affects: {transformers: ">=5"}
  tensors: >-
    `{call}` gets this rank's shards of the weights, and crashes with "invalid python storage". Gather them on all ranks
    first.
  zero3: >-
    Under ZeRO-3 the weights are partitioned, so `{call}` silently writes nothing, or empty tensors that fail to load with
    "size mismatch". Set `stage3_gather_16bit_weights_on_model_save` and call `save_16bit_model` on all ranks.
  fabric: >-
    `{path}` is a state dict, but `{call}` needs the sharded model itself. The first save crashes with "Could not find a
    FSDP model in the provided checkpoint state". Pass the model and the optimizer as objects.
what: |
  The local state of a sharded model that goes to one file: an FSDP2 `state_dict()`, a default `get_model_state_dict`, an
  FSDP1 sharded or local state dict, or ZeRO-3 weights that nothing gathers. `.cpu()` and `.detach()` do not gather.

  A file per rank, `torch.distributed.checkpoint` and gathered state are not reported.
why: |
  Under FSDP2, `state_dict()` does not communicate. Rank 0 writes its own shard, and the file even loads with all keys
  matched: each rank takes that shard for its own. The rest of the trained weights are gone.
bad: |
  model = nn.Linear(8, 8)
  fully_shard(model)
  state = model.state_dict()
  if dist.get_rank() == 0:
      torch.save(state, "model.pt")
good: |
  model = nn.Linear(8, 8)
  fully_shard(model)
  state = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
  if dist.get_rank() == 0:
      torch.save(state, "model.pt")
fix: mixed
fix_safety: |
  The fix gathers the weights, and makes loads in view take whole tensors. With Accelerate it is safe when all ranks are
  shown to reach the line. Otherwise it is unsafe: it adds a collective, needs memory for the whole model, and changes
  what readers get. There is none under a test of the rank's own data, or when other code needs the shards.
when_to_ignore: |
  When the job only ever runs on one rank, or the path differs by rank in a way that the linter cannot see.
versions: Every release of FSDP and of ZeRO-3. `save_pretrained` gathered FSDP2 shards itself in Transformers 4.
