code: FSDP406
name: frozen-params-flattened
summary: Frozen and trainable parameters share one flat parameter.
runs: [static, watch]
messages:
  flat: >-
    One FSDP unit holds both frozen and trainable parameters, so the wrap crashes with "ValueError: Must flatten tensors
    with uniform `requires_grad` when `use_orig_params=False`". Set `use_orig_params` to true, or wrap the trainable layers
    as units of their own.
  old:
    text: >-
      One FSDP unit holds both frozen and trainable parameters. Before torch 2.1 the wrap crashes on that with "requires
      uniform `requires_grad`", even with `use_orig_params=True`. Upgrade, or wrap the trainable layers as units of their own.
    affects: {torch: "<2.1"}
what: |
  An FSDP1 wrap without `use_orig_params=True`, of a model in which one unit is partly frozen, as with LoRA adapters.

  Uniform units, ignored parameters, FSDP2, and Transformers' Trainer with a PEFT model are not reported.
why: |
  FSDP1 joins a unit's parameters into one tensor, which has a single `requires_grad`. It refuses a mixture when the job
  starts.
bad: |
  model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
  model[0].requires_grad_(False)
  model = FSDP(model)
good: |
  model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
  model[0].requires_grad_(False)
  model = FSDP(model, use_orig_params=True)
fix: mixed
fix_safety: |
  The fix passes `use_orig_params=True` to a direct `FSDP` call. It is safe when no run could get past the call and the
  program takes no raw optimizer state, whose layout would change. A value that comes from a variable or from `**`, and
  a framework's setting, are left to you.
when_to_ignore: |
  When a policy that the linter cannot follow keeps the frozen and trainable parameters apart.
versions: Every release of FSDP1. Before torch 2.1, `use_orig_params=True` does not help.
