code: FSDP104
name: wrapped-module-in-hparams
summary: A module that FSDP shards stays in the saved hyperparameters.
runs: [static, guard, watch]
outranks: [FSDP101, FSDP108]
messages:
  policy: >-
    `save_hyperparameters` records the module in {names}, and the wrap policy then wraps its layers in place. The first
    checkpoint crashes with "cannot pickle 'module' object". Pass `ignore={ignore}`.
  fsdp2: >-
    `save_hyperparameters` records the module in {names}, which `fully_shard` then changes in place. The first checkpoint
    crashes with "PicklingError: Can't pickle". Pass `ignore={ignore}`.
  flat: >-
    `save_hyperparameters` records the module in {names}, which is then sharded. Checkpoints are written with rank 0's
    slices of it, and fail to load with "Weights only load failed" or "size mismatch". Pass `ignore={ignore}`.
  fragment: >-
    This Trainer's wrap policy wraps layers in place, and the project shows no LightningModule. If the module passes a
    network to `save_hyperparameters()`, the first checkpoint crashes with "cannot pickle 'module' object". Leave networks
    out with `ignore=[...]`, or add `fsdplint.runtime.GuardCallback`.
what: |
  A constructor argument that is a module with parameters, recorded by `save_hyperparameters()` in a LightningModule that
  is trained under FSDP or `ModelParallelStrategy`.

  A Trainer with a custom wrap policy gets a warning when the project holds no LightningModule to look at.
why: |
  The hyperparameters keep a reference to the module, and every checkpoint pickles them. Lightning tests that they
  pickle before it wraps the model, so the test passes. The policy then replaces the module's layers with FSDP wrappers,
  which cannot be pickled. Without a policy the save succeeds, but it holds one rank's slices and does not load.
bad: |
  class Task(L.LightningModule):
      def __init__(self, net: nn.Module):
          super().__init__()
          self.save_hyperparameters()
          self.net = net


  trainer = L.Trainer(devices=2, strategy=FSDPStrategy(auto_wrap_policy={nn.Linear}))
  trainer.fit(Task(nn.Sequential(nn.Linear(8, 8))))
good: |
  class Task(L.LightningModule):
      def __init__(self, net: nn.Module):
          super().__init__()
          self.save_hyperparameters(ignore=["net"])
          self.net = net


  trainer = L.Trainer(devices=2, strategy=FSDPStrategy(auto_wrap_policy={nn.Linear}))
  trainer.fit(Task(nn.Sequential(nn.Linear(8, 8))))
fix: unsafe
fix_safety: |
  The fix adds the argument to `ignore`, and passes it in the `load_from_checkpoint` calls in view. It is unsafe: every
  other such call must pass it too, and `self.hparams` no longer has it.
when_to_ignore: |
  When the job never writes a checkpoint, or a hook removes the module from the checkpoint first. The warning can be
  ignored once you have checked the module that this Trainer gets.
versions: Lightning 2.0 and later.
