code: FSDP602
name: two-models-one-checkpoint
summary: A state has more models than Fabric can put in one checkpoint.
runs: [static, guard, watch]
messages:
  two: >-
    `{path}` is a second sharded model in this state, so the first save crashes with "Saving checkpoints with FSDP is
    currently limited to a single model per checkpoint". Save each model to a path of its own.
  unsharded: >-
    `{path}` is an unsharded module beside a sharded model. In the sharded format it saves, but the load fails with a KeyError.
    Save it to a path of its own, or use the full format.
what: |
  Two sharded models in one `fabric.save` state, or an unsharded module beside a sharded model in the sharded format.

  DDP takes any number of models, and the full format takes unsharded ones.
why: |
  Fabric's FSDP strategies pair every optimizer with the one sharded model of the state. They check that only when they
  save.
bad: |
  fabric = L.Fabric(devices=2, strategy="fsdp")
  generator = fabric.setup(nn.Linear(2, 8))
  critic = fabric.setup(nn.Linear(8, 2))
  fabric.save("gan", {"generator": generator, "critic": critic})
good: |
  fabric = L.Fabric(devices=2, strategy="fsdp")
  generator = fabric.setup(nn.Linear(2, 8))
  critic = fabric.setup(nn.Linear(8, 2))
  fabric.save("generator", {"generator": generator})
  fabric.save("critic", {"critic": critic})
fix: none
fix_safety: There is no automatic fix, since the paths and the loads must change.
when_to_ignore: |
  When a strategy of your own overrides `save_checkpoint`.
versions: Lightning 2.1 to 2.6.
