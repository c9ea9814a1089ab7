code: FSDP604
name: prepare-pairing
summary: Models and optimizers are prepared in a way that Accelerate cannot pair.
runs: [static, watch]
outranks: [FSDP401]
messages:
  optimizer-alone: >-
    Under FSDP2, this crashes with "an optimizer must be passed together with its model to `Accelerator.prepare()`". Build the
    optimizer first, and call `prepare(model, optimizer)`.
  model-alone:
    text: >-
      Under FSDP2, this version of Accelerate refuses a model without its optimizer, and raises a ValueError. Call
      `prepare(model, optimizer)`, or upgrade.
    affects: {accelerate: "<=1.10.1"}
  two-models: >-
    Under FSDP2, `prepare` takes one model at a time, and raises a ValueError for more. Call `prepare(model, optimizer)` once
    for each model.
  prepare-model: >-
    Under FSDP2, `prepare_model` raises a ValueError. Call `prepare(model, optimizer)`.
  order: >-
    Under FSDP, `save_state` pairs optimizer {number} with the model that was prepared in place {number}, which is not its own.
    Training runs, and the first checkpoint crashes with a KeyError or an IndexError. Prepare each model with its one
    optimizer, and frozen models last.
what: |
  Under FSDP2: an optimizer prepared without its model, two models in one call, and `prepare_model`. Under either version: a
  `save_state` when the optimizers were not prepared in the order of their models, as when a frozen teacher comes first.
why: |
  Accelerate must point an optimizer at the parameters that FSDP2 makes, so it needs both at once. To gather optimizer state
  it needs the matching model, which it picks by position alone.
bad: |
  accelerator = Accelerator(fsdp_plugin=FullyShardedDataParallelPlugin(fsdp_version=2))
  model = accelerator.prepare(nn.Linear(8, 2))
  optimizer = accelerator.prepare(torch.optim.AdamW(model.parameters()))
good: |
  accelerator = Accelerator(fsdp_plugin=FullyShardedDataParallelPlugin(fsdp_version=2))
  model = nn.Linear(8, 2)
  model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters()))
fix: mixed
fix_safety: |
  Separate calls for a model and its optimizer are joined, when nothing between them needs the prepared model. That is
  unsafe if other code between them can reach the model. There is no fix if the script also runs without FSDP2, nor
  for the order of several models.
when_to_ignore: |
  When this script is never launched with the FSDP config that the finding names.
versions: Seen on Accelerate 1.10 and 1.16. A model alone is refused by 1.10, and accepted by 1.16.
