code: FSDP310
name: resume-position-wrong
summary: A resumed run repeats or skips a part of its training.
runs: [static, watch]
messages:
  repeated: >-
    The checkpoint holds the number of the {unit} that has just been trained, and the resume starts at that number. Each
    restart trains that {unit} a second time. Start one later, or save the next number.
  skipped: >-
    The resume starts later than the first {unit} that the checkpoint has not trained, so each restart silently leaves one
    out. Add one on only one side, the save or the load.
  cut-short: >-
    A checkpoint that is saved within an epoch holds that epoch's number, and the resume starts with the next. The rest of
    the epoch is silently left out. Save the position within the epoch too, and go on from there.
  ignored: >-
    The saved position is read here, and the optimizer is restored, but the loop counts from its start again. A resumed run
    silently makes every round once more, and its checkpoints get the old numbers. Start the loop from this number.
  step-ignored: >-
    This restores the newest checkpoint and returns its step, but the loop counts from its start again. A resumed run
    silently makes every step once more, and its checkpoints get the old numbers. Start the loop one after the result.
  every-epoch: >-
    The batches that the interrupted epoch had already trained are skipped in every later epoch too. Skip them in the
    first epoch of the resumed run alone.
  iterator: >-
    This iterator is made before the loader's position is restored, and keeps the old one. The resumed run silently reads
    its data from the start. Make the iterator after the load.
what: |
  A resume that does not go on where the saved run stopped:

  - the number of a finished epoch or step is saved, and the loop starts at that number;
  - one is added twice, or the resume skips the rest of an epoch that a save interrupted;
  - the saved number is read and the optimizer restored, but the loop starts from a constant, which is a warning;
  - the loop ignores the step that `Checkpointer.resume` returns, which is a warning too;
  - batches are skipped in every epoch, rather than in the first one after the resume;
  - an iterator is made before its loader's state is restored.

  The rule compares what the save adds to the counter, what the load adds, and where in the round the save lies. One step
  too many or too few is a warning. A position that is computed in another way, as by a division, is not judged.
why: |
  The loss looks normal. But data is seen twice or never, and a schedule that counts steps drifts against the epochs with
  every restart.
bad: |
  import sys

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  checkpoint = torch.load(sys.argv[1])
  model.load_state_dict(checkpoint["model"])
  optimizer.load_state_dict(checkpoint["optimizer"])
  for epoch in range(checkpoint["epoch"], 10):
      for batch in torch.ones(4, 8):
          model(batch).sum().backward()
          optimizer.step()
      state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
      torch.save(state, f"epoch-{epoch}.pt")
good: |
  import sys

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  checkpoint = torch.load(sys.argv[1])
  model.load_state_dict(checkpoint["model"])
  optimizer.load_state_dict(checkpoint["optimizer"])
  for epoch in range(checkpoint["epoch"] + 1, 10):
      for batch in torch.ones(4, 8):
          model(batch).sum().backward()
          optimizer.step()
      state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
      torch.save(state, f"epoch-{epoch}.pt")
fix: unsafe
fix_safety: |
  The fixes add one where the number is read, or move the iterator below the load. They are unsafe, since the resumed run
  does other work.
when_to_ignore: |
  When an epoch is meant to be repeated or cut short, as where the data is sampled with replacement.
versions: Every release of torch and Accelerate.
