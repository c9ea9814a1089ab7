code: FSDP403
name: tied-weights-split
summary: A shared parameter lies in two FSDP units.
runs: [static, guard, watch]
messages:
  fsdp1: >-
    {names} are one parameter, but lie in different FSDP units. FSDP1 silently unties them, so the checkpoint holds two
    diverged copies; with `use_orig_params=True` the forward crashes with "size mismatch". Keep both layers in one unit,
    such as the root.
  fsdp2: >-
    {names} are one parameter, but lie in different `fully_shard` groups. The first forward raises a ValueError about the
    shared parameter, and older releases silently untie them. Shard both in one call, or leave both to the root.
what: |
  Two layers that share a parameter, such as an embedding and an output head, and a wrap policy or `fully_shard` calls
  that put them into different units.
why: |
  Each unit makes its own shard of the parameter. The two copies then get different gradients and drift apart. Loading
  that checkpoint into a tied model keeps whichever copy comes last.
bad: |
  class Model(nn.Module):
      def __init__(self):
          super().__init__()
          self.embed = nn.Embedding(16, 8)
          self.norm = nn.LayerNorm(8)
          self.head = nn.Linear(8, 16)
          self.head.weight = self.embed.weight


  model = FSDP(Model(), auto_wrap_policy=ModuleWrapPolicy({nn.Embedding, nn.LayerNorm}))
good: |
  class Model(nn.Module):
      def __init__(self):
          super().__init__()
          self.embed = nn.Embedding(16, 8)
          self.norm = nn.LayerNorm(8)
          self.head = nn.Linear(8, 16)
          self.head.weight = self.embed.weight


  model = FSDP(Model(), auto_wrap_policy=ModuleWrapPolicy({nn.LayerNorm}))
fix: none
fix_safety: There is no automatic fix, since another policy changes how much memory the job needs.
when_to_ignore: |
  When the tie is undone before the wrap, in code that the linter cannot follow.
versions: Every release of FSDP. FSDP2 raises from torch 2.13.
