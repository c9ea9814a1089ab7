code: FSDP302
name: empty-optimizer-template
summary: "`dcp.load` is given an optimizer that has no state yet."
runs: [static, watch]
outranks: [FSDP301]
messages:
  empty: >-
    `{path}` comes from an optimizer that has not stepped, so it has no entries, and `dcp.load` reads only the entries that
    it is given. The resume silently starts with no moments. Use `get_optimizer_state_dict` and `set_optimizer_state_dict`,
    for the save too.
what: |
  A new optimizer, or its `state_dict()`, in the template of `dcp.load`, directly or through a stateful class.

  DCP's getters, an optimizer that has stepped, and SGD without momentum are not reported.
why: |
  DCP loads in place: it fills the keys of the template, and ignores what else the checkpoint has. An optimizer creates its
  state at the first step, so before that there is nothing to fill, and nothing is raised.
bad: |
  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  state = {"optimizer": optimizer.state_dict()}
  dcp.load(state, checkpoint_id="checkpoint")
  optimizer.load_state_dict(state["optimizer"])
good: |
  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  state = {"optimizer": get_optimizer_state_dict(model, optimizer)}
  dcp.load(state, checkpoint_id="checkpoint")
  set_optimizer_state_dict(model, optimizer, state["optimizer"])
fix: unsafe
fix_safety: |
  The fix uses the getter and the setter, in the load and in the saves in view. It is unsafe: the keys change from indices
  to parameter names, so older checkpoints no longer match.
when_to_ignore: |
  When code that the linter cannot follow gives the optimizer its state first, for example by a step with zero gradients.
versions: Every release of `torch.distributed.checkpoint`.
