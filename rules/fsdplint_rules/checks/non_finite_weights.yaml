code: FSDP113
name: non-finite-weights
summary: A checkpoint holds weights or optimizer moments that are NaN or infinite.
runs: [guard, watch, inspect]
messages:
  non-finite: >-
    {path} holds {what}. A run that resumes from this checkpoint cannot recover, so it must not take the place of a good
    one. Resume from the last good checkpoint.
what: |
  NaN or infinity in a trained parameter or in an optimizer's moments, and NaN in a frozen parameter, at the moment of a
  save. Only real values show this, so `fsdplint check` does not report it.

  Buffers and other values are not judged: an attention mask or a best loss may be infinite. Where a file does not say
  which tensors are parameters, `fsdplint inspect` goes by names such as `weight` and `exp_avg`.
why: |
  A run that has diverged goes on stepping and saving. Its next save overwrites the last good checkpoint, or makes
  retention delete it, and every restart then resumes from NaN.
bad: |
  for batch in loader:
      model(batch).backward()
      optimizer.step()
      torch.save(model.state_dict(), "last.pt")
good: |
  for batch in loader:
      model(batch).backward()
      torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
      optimizer.step()
      torch.save(model.state_dict(), "last.pt")
fix: none
fix_safety: There is no fix.
when_to_ignore: |
  When the save is a dump for debugging, or a trained parameter is meant to hold infinity. The guard's `save` then takes
  `allow_non_finite=True`.
versions: All.
