code: FSDP201
name: collective-on-some-ranks
summary: A gather, save, barrier or sharded forward is made by some ranks only.
runs: [static, guard, watch]
messages:
  hang: >-
    {call} needs every rank{because}, but only {who} can get here. The job hangs until "Watchdog caught collective
    operation timeout", or aborts when another rank makes its next collective. Make the call on all ranks, and guard
    only what uses its result.
  left: >-
    {call} needs every rank{because}, but {who} can leave before it. The others then hang until "Watchdog caught
    collective operation timeout". Make all ranks take the same way: decide on one rank and broadcast the decision.
  subgroup: >-
    {call} needs every rank of its group, but only {who} can get here. The job hangs until "Watchdog caught collective
    operation timeout". Make the call on all members, and guard only what uses its result.
  monitor: >-
    `{key}` decides when to save, but only {who} logs it. That rank alone enters the checkpoint's collectives, and the
    job hangs at the end of the epoch. Log it on all ranks, with `sync_dist=True`.
  absent: >-
    {call} needs every rank, but {who} did not come. Make the call on all ranks, and guard only what uses its result.
what: |
  A call that returns only when every rank has made it, where a rank test lets some ranks through and not others. The
  test can be an `if`, an early `return`, `continue` or `break`, an `and`, a stored flag or a rank-zero decorator, and
  the call can be many functions below it.

  Which calls communicate depends on the wrapper:

  | Call | DDP | FSDP1 | FSDP2 |
  |---|---|---|---|
  | Barriers, reductions, DCP, `fabric.save`, `trainer.save_checkpoint`, `log(sync_dist=True)` | yes | yes | yes |
  | `state_dict`, `load_state_dict`, `summon_full_params`, `optim_state_dict` | no | yes | no |
  | A full state dict from DCP's getters, Accelerate's `save_state` and `get_state_dict`, `Trainer.save_model` | no | yes | yes |
  | A forward pass | no | yes | yes |

  A call on a subgroup, from `new_group` or a device mesh, is reported when rank 0 or the group's own first member makes
  it alone, or alone skips it. That is a warning if the group's size is not known. A test of another dimension of the
  mesh selects whole groups, and is fine.

  A metric that `ModelCheckpoint` monitors and only one rank logs is reported too. Calls that pair up across branches
  and `no_dist=True` are not.
why: |
  The ranks that enter wait for the ones that never come. If those go on to a different collective, the two are matched
  with each other, and the job aborts or hangs later, far from the cause.
bad: |
  model = FSDP(nn.Linear(8, 8))
  if dist.get_rank() == 0:
      torch.save(model.state_dict(), "model.pt")
good: |
  model = FSDP(nn.Linear(8, 8))
  state = model.state_dict()
  if dist.get_rank() == 0:
      torch.save(state, "model.pt")
fix: mixed
fix_safety: |
  The collective moves out of the rank test, and what uses its result stays guarded. Other operands of the test still
  apply to it. That is safe when the source shows that all ranks agree on them, and unsafe otherwise. There is no fix
  when the test is a decorator or lies in another function, when the call needs a value that only the guarded ranks
  have, when a remaining test reads something that only they change, or when all ranks must act on the result, as on
  that of a `Checkpointer`'s `resume` or `after_step`.

  The fix is unsafe in code that a rank can reach alone by failing, such as a `finally` block, since the job then hangs.
  Around `summon_full_params` it is safe only when the body is shown not to change the weights, or with `writeback=False`.
when_to_ignore: |
  When the other ranks make the matching call in code that the linter cannot see. Declare that code under `models` in
  the settings instead, if it is a function of yours.
versions: All.
