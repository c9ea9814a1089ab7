code: FSDP305
name: wrapper-prefix-mismatch
summary: Keys have `module.`, `_orig_mod.` or another wrapper segment on one side only.
runs: [static, watch]
messages:
  lenient: >-
    The saved keys have {saved}, but this model's keys have {wanted}. With `strict=False` no key matches, and nothing is
    loaded or raised. Save and load the unwrapped module, or use `get_model_state_dict`, which strips the prefixes.
  strict: >-
    The saved keys have {saved}, but this model's keys have {wanted}, so the load fails with "Missing key(s) in state_dict".
    Save and load the unwrapped module, or use `get_model_state_dict`, which strips the prefixes.
  part-lenient: >-
    The saved keys have {saved}, but this model's keys have {wanted}, as one module holds the other. With `strict=False`
    no key matches, and nothing is loaded or raised. Load into the same kind of module as was saved.
  part-strict: >-
    The saved keys have {saved}, but this model's keys have {wanted}, as one module holds the other. The load fails with
    "Missing key(s) in state_dict". Load into the same kind of module as was saved.
  filter: >-
    The names from `named_parameters()` hold `{segment}`, but the keys of the state dict do not. The filter silently matches
    nothing, and those weights are missing from the checkpoint. Strip the segment from the names first.
  unmatched: >-
    No key of this state matches the model, so with `strict=False` nothing is loaded or raised. The state has keys such
    as `{saved}`, and the model has `{wanted}`. Rename the keys, or load into the part of the model that they came from.
what: |
  A state dict that is taken from a DDP or `torch.compile` wrapper and loaded into the bare module, or the reverse. The
  same goes for any module that holds another in an attribute, as a LightningModule holds its network. Also state dict
  keys that are filtered by the `named_parameters()` of an FSDP1 or activation-checkpointed model.

  A lenient load whose result is kept, and keys that the program rewrites, are not reported. But `watch()` reports
  any lenient load that matches no key.
why: |
  These wrappers hold the model as an attribute, whose name goes in front of every key. FSDP1 and activation checkpointing
  clean their segment out of `state_dict()`, but not out of `named_parameters()`.
bad: |
  model = torch.compile(nn.Linear(8, 8))
  torch.save(model.state_dict(), "model.pt")
  nn.Linear(8, 8).load_state_dict(torch.load("model.pt"), strict=False)
good: |
  model = torch.compile(nn.Linear(8, 8))
  torch.save(get_model_state_dict(model), "model.pt")
  nn.Linear(8, 8).load_state_dict(torch.load("model.pt"), strict=False)
fix: unsafe
fix_safety: |
  The fix unwraps the side that has the prefix. It is unsafe, since other readers, and older checkpoints, may rely on it.
when_to_ignore: |
  When a load hook on the model rewrites the keys.
versions: Every release of DDP. `torch.compile` adds its prefix from torch 2.0.
