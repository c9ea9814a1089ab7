code: FSDP601
name: known-library-bug
summary: The code meets a known bug in the declared version of a library.
runs: [static, watch]
outranks: [FSDP102]
messages:
  tied:
    text: >-
      Before torch 2.0, a sharded load skips `{name}`, the second name of a shared parameter, so the resume fails with
      "Missing key(s) in state_dict". Require `torch>=2.0`, or use a full state dict.
    affects: {torch: "<2.0"}
  gather: >-
    On one rank, fairscale's `gather_full_optim_state_dict` crashes after the first step with "'FlatParameter' object has no
    attribute '_full_param_padded'". Save `optimizer.state_dict()` when the world size is 1.
  cyclic:
    text: >-
      In this version of torch, the `CyclicLR` at `{path}` holds a weak reference, so `{call}` crashes with "cannot pickle
      'WeakMethod' object". Require `torch>=2.1`; from 2.0, saving its `state_dict()` works too.
    affects: {torch: ">=1.13,<2.1"}
  cyclic-state:
    text: >-
      In torch 1.13, the state dict of `CyclicLR` holds a weak reference, so `{call}` crashes with "cannot pickle
      'WeakMethod' object". Require `torch>=2.0`.
    affects: {torch: ">=1.13,<2.0"}
what: |
  Correct code that a library cannot run in the version that the project declares:

  - a sharded load of a model with tied weights, before torch 2.0;
  - fairscale's `gather_full_optim_state_dict`, when a launch script starts one rank;
  - a pickled `CyclicLR`, from torch 1.13 to 2.0.1, and its state dict in 1.13.
why: |
  Each one shows only at a checkpoint or a resume, with an error that points away from the cause.
bad: |
  # with torch==2.0.1
  optimizer = torch.optim.SGD(nn.Linear(8, 8).parameters(), lr=0.1)
  scheduler = torch.optim.lr_scheduler.CyclicLR(optimizer, 0.01, 0.1)
  torch.save({"scheduler": scheduler}, "last.pt")
good: |
  # with torch==2.0.1
  optimizer = torch.optim.SGD(nn.Linear(8, 8).parameters(), lr=0.1)
  scheduler = torch.optim.lr_scheduler.CyclicLR(optimizer, 0.01, 0.1)
  torch.save({"scheduler": scheduler.state_dict()}, "last.pt")
fix: mixed
fix_safety: |
  A pickled `CyclicLR` gets the fix of FSDP102, which is safe since the save fails as written. The others need a newer
  library or other code, and have no fix.
when_to_ignore: |
  When you run a patched build. If the declared version is not the one in use, set `--target-version` instead.
versions: As listed above. The fairscale bug is in 0.4.13, its last release.
