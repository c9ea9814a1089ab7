code: FSDP404
name: excluded-but-sharded
summary: A layer left out of the wrap policy is used as if it were whole, or an ignored layer trains.
runs: [static, guard, watch]
messages:
  read: >-
    The wrap policy excludes the layer of `{name}`, but the enclosing unit still shards it, so this silently reads one
    rank's flat slice. Read it inside `summon_full_params` on all ranks, or, if it is frozen, pass it in `ignored_states`.
  called: >-
    The wrap policy excludes `{name}`, but the enclosing unit still shards it, so calling it outside that unit's forward
    crashes with "mat2 must be a matrix" or "'weight' must be 2-D". Call it inside `summon_full_params` on all ranks, or,
    if it is frozen, pass it in `ignored_states`.
  trains: >-
    `{name}` is ignored by FSDP but still trains. Nothing averages its gradients, so each rank silently learns its own
    copy, and the checkpoint keeps only one. Freeze it, or let FSDP manage it.
what: |
  A layer that is read or called outside a forward, though it is in `exclude_wrap_modules` or a policy function declines
  it. Also a layer in `ignored_states`, `ignored_modules` or `ignored_params` that requires gradients.

  Excluding a layer only to shape the units is what the option is for, and is not reported.
why: |
  Exclusion means "not a unit of its own": the layer's parameters go to the nearest unit above, and are sharded there.
  Ignoring does keep them whole, but it also takes them out of the gradient reduction.
bad: |
  net = nn.Sequential(nn.Embedding(16, 8), nn.Linear(8, 8))
  policy = functools.partial(size_based_auto_wrap_policy, exclude_wrap_modules={nn.Embedding})
  model = FSDP(net, auto_wrap_policy=policy, use_orig_params=True)
  table = net[0].weight.detach().clone()
good: |
  net = nn.Sequential(nn.Embedding(16, 8), nn.Linear(8, 8))
  policy = functools.partial(size_based_auto_wrap_policy, exclude_wrap_modules={nn.Embedding})
  model = FSDP(net, auto_wrap_policy=policy, use_orig_params=True)
  with FSDP.summon_full_params(model):
      table = net[0].weight.detach().clone()
fix: none
fix_safety: There is no automatic fix, since ignoring a layer that trains would make the ranks diverge.
when_to_ignore: |
  When you want the local slice, or reduce the ignored layer's gradients yourself.
versions: Every release of FSDP1, and fairscale. Ignored parameters also diverge under FSDP2.
