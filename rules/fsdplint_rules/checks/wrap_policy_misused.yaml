code: FSDP405
name: wrap-policy-misused
summary: A wrap policy is called, is malformed, or matches nothing.
runs: [static, watch]
messages:
  called: >-
    This calls the policy function, which FSDP must call itself for each layer. It crashes at once with "TypeError: missing
    3 required positional arguments". Pass `functools.partial(policy, ...)`.
  bare: >-
    This policy function still needs arguments, so the wrap crashes with "TypeError: missing 1 required positional
    argument". Pass `functools.partial(policy, ...)`, or `ModuleWrapPolicy({{Layer}})`.
  collection: >-
    FSDP needs a callable policy, not a collection of classes, so the wrap crashes with "'set' object is not callable". Pass
    `ModuleWrapPolicy({{Layer}})`.
  class: >-
    The policy needs a collection of layer classes, so with a single class the wrap crashes with "TypeError: 'type' object is
    not iterable". Pass `{{Layer}}`.
  names: >-
    The policy needs classes, not their names, so the wrap crashes with "TypeError: isinstance() arg 2 must be a type".
    Import the classes, and pass those.
  unset: >-
    The policy's layer classes are `None`, so the wrap crashes with "TypeError: 'NoneType' object is not iterable". Pass
    `{{Layer}}`.
  no-match: >-
    This policy matches no layer of the model, so it silently becomes a single unit, and every forward gathers all of it at
    once. Name a layer class that the model has.
what: |
  An FSDP1 `auto_wrap_policy` that is the result of calling a policy function, a function that still needs arguments, a set
  of classes, or a policy whose layer set is a bare class or holds strings. A policy that matches no layer is a warning.

  `size_based_auto_wrap_policy` may be passed as it is, and Lightning's strategies accept a set of classes.
why: |
  The malformed ones crash at the wrap, after the job has waited for its machines. One that matches nothing trains and
  saves correctly, but saves no memory in the forward.
bad: |
  policy = size_based_auto_wrap_policy(min_num_params=50)
  model = FSDP(nn.Sequential(nn.Linear(8, 8)), auto_wrap_policy=policy)
good: |
  policy = functools.partial(size_based_auto_wrap_policy, min_num_params=50)
  model = FSDP(nn.Sequential(nn.Linear(8, 8)), auto_wrap_policy=policy)
fix: safe
fix_safety: |
  A call becomes `functools.partial`, and a bare class a tuple. Both are safe, since the original cannot start.
when_to_ignore: |
  For a policy that matches nothing, when it is shared by several models and a single unit is fine for this one.
versions: Every release of FSDP1.
