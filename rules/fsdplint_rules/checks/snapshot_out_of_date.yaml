code: FSDP109
name: snapshot-out-of-date
summary: A state dict is a stale copy, or a live alias that is kept as the best state.
runs: [static, watch]
messages:
  stale: >-
    This state of the {kind} is taken before training and saved after it. It does not follow the {kind}, so the checkpoint
    silently holds the initial values. Take it when you save.
  alias: >-
    This state dict shares memory with the model, and training goes on after it is kept. When it is used, it silently
    holds the last weights, not those of this moment. Keep `copy.deepcopy(...)` of it.
what: |
  Two opposite mistakes. One is a state dict of an FSDP1 model, a scheduler or an optimizer that has not stepped, taken
  before the training loop and saved during or after it. The other is a state dict of a plain, DDP or FSDP2 model that is
  kept in some passes of the loop, and saved or restored after it.
why: |
  FSDP1 gathers a copy of the weights, and an optimizer has no state to refer to before its first step, so those dicts
  stay as they were. Any other module returns its own tensors, which training keeps changing: "best" becomes "last".
bad: |
  model = nn.Linear(8, 1)
  optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
  lowest, best = float("inf"), None
  for epoch in range(10):
      optimizer.step()
      loss = model(torch.randn(4, 8)).mean().item()
      if loss < lowest:
          lowest, best = loss, model.state_dict()
  torch.save(best, "best.pt")
good: |
  model = nn.Linear(8, 1)
  optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
  lowest, best = float("inf"), None
  for epoch in range(10):
      optimizer.step()
      loss = model(torch.randn(4, 8)).mean().item()
      if loss < lowest:
          lowest, best = loss, copy.deepcopy(model.state_dict())
  torch.save(best, "best.pt")
fix: mixed
fix_safety: |
  Adding `copy.deepcopy` costs the memory of one model. It is safe under a test such as `loss < best`, when the
  state is only saved or loaded, and the line is no helper's with other callers.
  Taking a stale state again before the save is unsafe, since it repeats a whole statement, and under FSDP1 every rank
  must reach it.
when_to_ignore: |
  When you mean to save the initial state. Wrapping it in `copy.deepcopy` says so, and is not reported.
versions: Every release of torch.
