code: FSDP605
name: mixed-lightning-packages
summary: An object is passed between `lightning`, `pytorch_lightning` and Fabric.
runs: [static, watch]
messages:
  strategy: >-
    `{name}` comes from `{package}`, but is given to `{wanted}`, whose constructor crashes with "You selected an invalid strategy
    name". Import it from `{wanted}`.
  callback: >-
    `{name}` comes from `{package}`, but is given to the Trainer of `{wanted}`, which does not take it for a callback and crashes
    with "Expected a parent". Import it from `{wanted}`.
  model: >-
    `{name}` derives from the LightningModule of `{package}`, so the Trainer of `{wanted}` crashes with "`model` must be a
    `LightningModule`". Take both from one package.
what: |
  A strategy, callback or LightningModule from one of Lightning's packages that is given to a Trainer or a Fabric from
  another. Importing several of them is fine as long as no object crosses.
why: |
  The packages ship classes with the same names that are not the same classes. The `isinstance` checks fail, with errors that
  seem to refuse exactly what they ask for.
bad: |
  from pytorch_lightning.strategies import FSDPStrategy

  trainer = L.Trainer(devices=2, strategy=FSDPStrategy())
good: |
  from lightning.pytorch.strategies import FSDPStrategy

  trainer = L.Trainer(devices=2, strategy=FSDPStrategy())
fix: mixed
fix_safety: |
  The fix rewrites the import, when all its uses in view go to one package. It is safe between `pytorch_lightning` and
  `lightning.pytorch`, in the file that hands the object over. It is unsafe in a file that other scripts may import, and
  between Fabric and the Trainer, whose classes take different arguments.
when_to_ignore: |
  When your environment makes one package an alias of the other.
versions: Lightning 2.0 and later.
