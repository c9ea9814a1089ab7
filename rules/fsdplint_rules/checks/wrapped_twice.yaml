code: FSDP410
name: wrapped-twice
summary: A second Trainer call rebuilds or rewraps a trained model.
runs: [static, watch]
messages:
  rebuilt: >-
    `configure_model` runs again for `{stage}`, and this line with it. Layers that are built again silently lose their trained
    weights, and a second `fully_shard` raises. Return early when the model is already set up.
  rewrapped: >-
    `{stage}` wraps the trained instance in FSDP again, over parameters that are already flat. It crashes with "mat2 must be a
    matrix" or "size mismatch", after training is over. Use a fresh instance with `ckpt_path`, or give the strategy a wrap
    policy.
what: |
  A LightningModule that goes through a second Trainer call after `fit`, when its `configure_model` builds or shards layers
  unconditionally, or when it is under the FSDP strategy with no wrap policy.
why: |
  Lightning sets the model up anew for every `fit`, `validate`, `test` and `predict`. A hook that builds layers then replaces
  the trained ones, so `test` scores random weights.
bad: |
  class Task(L.LightningModule):
      def __init__(self):
          super().__init__()
          self.net = None

      def configure_model(self):
          self.net = nn.Linear(8, 2)


  model, trainer = Task(), L.Trainer(devices=2, strategy="ddp")
  trainer.fit(model)
  trainer.test(model)
good: |
  class Task(L.LightningModule):
      def __init__(self):
          super().__init__()
          self.net = None

      def configure_model(self):
          if self.net is not None:
              return
          self.net = nn.Linear(8, 2)


  model, trainer = Task(), L.Trainer(devices=2, strategy="ddp")
  trainer.fit(model)
  trainer.test(model)
fix: mixed
fix_safety: |
  The fix adds the early return, when `__init__` sets the attribute to `None`. It is unsafe when the method looks at the
  Trainer, or before a second `fit`. Under FSDP1 it is always unsafe, since the next stage fails if the root unit has
  parameters of its own, and a `fit` after any other stage has no fix. Nor has the second wrap.
when_to_ignore: |
  When the second call is meant to start from new weights.
versions: Lightning 2.1 and later.
