code: FSDP103
name: scheduler-on-wrapped-optimizer
summary: A scheduler on a Fabric or Accelerate optimizer wrapper is pickled, or resumes wrongly.
runs: [static, guard, watch]
outranks: [FSDP102, FSDP108, FSDP601]
messages:
  fabric: >-
    `{path}` is a scheduler that holds Fabric's optimizer wrapper, so `{call}` crashes at the first save with
    "PicklingError: Can't pickle <class 'lightning.fabric.wrappers.Fabric...'>". {advice}.
  old-fabric:
    text: >-
      Before Lightning 2.1, `{call}` pickles the scheduler at `{path}` along with Fabric's optimizer wrapper, and crashes
      with "PicklingError: Can't pickle <class 'lightning.fabric.wrappers.Fabric...'>". Save its `state_dict()`, or
      require `lightning>=2.1`.
    affects: {lightning: "<2.1"}
    warn_if_allowed: true
  accelerate: >-
    `{path}` is a scheduler that holds Accelerate's optimizer wrapper, and `{call}` pickles both. The resume fails with
    "Weights only load failed", or gets a copy that no longer drives the live optimizer. Save its `state_dict()`, or
    register it and use `save_state`.
  resume:
    text: >-
      Before Lightning 2.0.9, this load does not reach the optimizer inside Fabric's wrapper. The scheduler then drives
      only the wrapper, and the learning rate in use silently stays at its initial value. Require `lightning>=2.0.9`.
    affects: {lightning: "<2.0.9"}
what: |
  A scheduler that was built on the optimizer returned by `fabric.setup` or `accelerator.prepare`, and is then pickled as
  an object. With Lightning before 2.0.9, also any resume of such an optimizer.

  Building the scheduler on the wrapper is fine in itself, and so is giving it to `fabric.save` under a top-level key from
  Lightning 2.1.
why: |
  A scheduler keeps a reference to its optimizer. Fabric makes the wrapper's class at run time, so pickle cannot find it
  by name, and the job dies at its first checkpoint.
bad: |
  fabric = L.Fabric(devices=1)
  model = nn.Linear(4, 2)
  model, optimizer = fabric.setup(model, torch.optim.Adam(model.parameters()))
  scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10)
  torch.save({"scheduler": scheduler}, "last.pt")
good: |
  fabric = L.Fabric(devices=1)
  model = nn.Linear(4, 2)
  model, optimizer = fabric.setup(model, torch.optim.Adam(model.parameters()))
  scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10)
  torch.save({"scheduler": scheduler.state_dict()}, "last.pt")
fix: mixed
fix_safety: |
  The fix saves the state dict, and makes loads in view call `load_state_dict`. It is safe when the save cannot succeed
  as written and no load needs a change, or when no load in the project can take the pickled object. Otherwise it is
  unsafe, because other readers must change too.
when_to_ignore: |
  Do not ignore the error. For the warning about old releases, declare the Lightning version that you use instead.
versions: |
  With `torch.save`, every release. With `fabric.save`, Lightning before 2.1; a project that does not rule those out gets
  a warning. The wrong resume was fixed in 2.0.9.
