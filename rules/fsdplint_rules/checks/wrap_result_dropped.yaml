code: FSDP409
name: wrap-result-dropped
summary: The result of `setup` or `prepare` is not the object in use.
runs: [static, watch]
messages:
  replicas: >-
    `{call}` returns a wrapper, but the original model stays in use. Its gradients are never averaged, so each rank silently
    trains its own model, and the checkpoint keeps only one. Assign the result back.
  flat: >-
    `{call}` returns a wrapper, but the original model stays in use. Its parameters are now flat slices, so the first forward
    crashes with "'weight' must be 2-D" or "mat2 must be a matrix". Assign the result back.
what: |
  A call of Fabric's `setup` or Accelerate's `prepare` whose result is dropped, or is kept while training goes through the
  original model.

  FSDP2 changes the model in place, and is not reported.
why: |
  DDP and FSDP1 do their work in the wrapper's `forward`. Calling the module inside skips the gradient reduction of the
  one and the gather of the other.
bad: |
  fabric = L.Fabric(devices=2, strategy="ddp")
  model = nn.Linear(8, 2)
  optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
  fabric.setup(model, optimizer)
good: |
  fabric = L.Fabric(devices=2, strategy="ddp")
  model = nn.Linear(8, 2)
  optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
  model, optimizer = fabric.setup(model, optimizer)
fix: mixed
fix_safety: |
  The fix assigns the results back to the arguments, when the call stands alone and each argument is a name or an
  attribute. It is safe for a model and its optimizer under Fabric or FSDP1, if no other code can tell the wrapper from
  the module. It is unsafe for loaders and schedulers, and under Accelerate's DDP, where the saved keys gain `module.`.
  There is no fix when the code reads an attribute that DDP would hide.
when_to_ignore: |
  When you call `prepare` only to move a frozen model to its device.
versions: Every release of Fabric and Accelerate.
