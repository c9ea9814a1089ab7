code: FSDP108
name: unloadable-value
summary: A value saves, but the default `weights_only` load rejects it.
runs: [static, guard, watch]
messages:
  default:
    text: &rejected >-
      `{path}` is of type `{type}`. `{call}` writes it, but the resume fails with "UnpicklingError: Weights only load
      failed". Save plain data: numbers, strings, tensors, and lists and dicts of them.
    affects: {torch: ">=2.6"}
  lightning:
    text: *rejected
    affects: {torch: ">=2.6", lightning: ">=2.6"}
  explicit: *rejected
  unread:
    text: >-
      `{path}` is of type `{type}`. `{call}` writes it, but a default load of the file fails with "UnpicklingError: Weights
      only load failed". Save plain data: numbers, strings, tensors, and lists and dicts of them.
    affects: {torch: ">=2.6"}
    live_only: true
  unpicklable: >-
    `{path}` is of type `{type}`, so `{call}` crashes at the first save with "cannot pickle". Leave it out, or save plain data
    in its place.
  guard: >-
    `{path}` is of type `{type}`, which cannot be stored as plain data. Convert it, or give it `state_dict` and
    `load_state_dict` methods.
what: |
  A saved value or recorded hyperparameter that `torch.load(weights_only=True)` does not allow, such as an argparse
  `Namespace`, a `Path`, a dataclass, a NumPy value or `torch.__version__`. The linter reports it when a load that will
  reject it is in view; on live objects it is a warning.

  Sets, dtypes, devices, torch and Python RNG state, and the state dicts of the stock schedulers all load.
why: |
  The save succeeds, so the fault shows only when the job has died and must resume. One such value makes the whole file
  unreadable, and `weights_only=False` gets around that only by letting the file run code.
bad: |
  args = argparse.ArgumentParser().parse_args()
  torch.save({"args": args}, "last.pt")
  checkpoint = torch.load("last.pt")
good: |
  args = argparse.ArgumentParser().parse_args()
  torch.save({"args": vars(args)}, "last.pt")
  checkpoint = torch.load("last.pt")
fix: mixed
fix_safety: |
  `str(torch.__version__)` is safe when no load in the project can take the object. Other conversions, and leaving out a
  hyperparameter, are unsafe: reads in view are adapted, but other readers get the plain value. A `Namespace` has no fix
  when its parser or an assignment is seen to put in more than plain data, as `type=Path` does. The fix never adds
  `weights_only=False`.
when_to_ignore: |
  When the type is registered with `torch.serialization.add_safe_globals` in code that the linter does not see, or a
  launch script sets `TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD`.
versions: The default changed in torch 2.6, and Lightning follows it from 2.6.
