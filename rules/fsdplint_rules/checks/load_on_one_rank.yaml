code: FSDP307
name: load-on-one-rank
summary: Weights are loaded on one rank and never sent to the others.
runs: [static, watch]
messages:
  sharded: >-
    Only {ranks} loads these weights, and the wrap does not broadcast them. The other ranks' shards silently keep their
    initial values. Load on all ranks, or use `sync_module_states=True` or `broadcast_from_rank0=True`.
  wrapped: >-
    Only {ranks} loads these weights, after the model is wrapped, and nothing broadcasts them. The ranks silently go on
    training different models. Load on all ranks.
  ram-efficient:
    text: >-
      With `fsdp_cpu_ram_efficient_loading`, only rank 0 reads these weights, and this model is never prepared. On the other
      ranks it silently holds garbage, and gives NaN. Prepare it, or turn the option off.
    affects: {transformers: "<5"}
what: |
  A load under a rank test that comes before FSDP1 without `sync_module_states=True`, before `fully_shard`, or after a DDP
  wrap. Also a `from_pretrained` model that is never prepared while RAM-efficient loading is on.

  A load before DDP, and one that a broadcast follows, are not reported.
why: |
  DDP sends rank 0's weights to all ranks once, in its constructor. FSDP by default never does: each rank keeps its own
  slice of whatever it had, so the model is part checkpoint and part random.
bad: |
  model = nn.Linear(8, 8)
  if dist.get_rank() == 0:
      model.load_state_dict(torch.load("pretrained.pt"))
  model = FSDP(model)
good: |
  model = nn.Linear(8, 8)
  if dist.get_rank() == 0:
      model.load_state_dict(torch.load("pretrained.pt"))
  model = FSDP(model, sync_module_states=True)
fix: unsafe
fix_safety: |
  The fix takes the load out of its rank test. It is unsafe: every rank must be able to read the file, and needs memory
  for all of it.
when_to_ignore: |
  When code that the linter cannot follow broadcasts the parameters.
versions: |
  Every release of FSDP and DDP. The RAM-efficient case was seen on Transformers 4.57, and not on 5.27.
