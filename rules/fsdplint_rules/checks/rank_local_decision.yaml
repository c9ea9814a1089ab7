code: FSDP202
name: rank-local-decision
summary: Each rank decides for itself whether to make a collective.
runs: [static, watch]
messages:
  data: >-
    This test reads a value that each rank computed from its own batch, and {call} depends on it. When the ranks
    disagree, some enter the collective alone and the job hangs. All-reduce the value, or broadcast the decision.
  unseen: >-
    All ranks have reached {call} on this line before, but this time they disagreed. A test before it probably reads
    each rank's own loss, clock or files. All-reduce the value, or broadcast the decision.
  uneven: >-
    Some ranks have run out of batches and wait in {call}, while others are blocked in a further step of the same pass
    over the data. Give all ranks the same number of batches: all-reduce the smallest count, and stop there.
  clock: >-
    This test reads each rank's own clock, and {call} depends on it. When the moment falls between two ranks' readings,
    some enter the collective alone and the job hangs. Decide on rank 0 and broadcast the decision.
  signal: >-
    {call} depends on a flag that a signal handler sets. The signal reaches each rank at its own moment, so some can
    enter the collective a step before the rest, and the job hangs. All-reduce the flag before you test it.
  file: >-
    Each rank tests this file for itself, and {call} depends on the answer. {reason}, so the ranks can disagree, and
    then the job hangs. Decide on rank 0 and broadcast the decision, or move the collective out of the test.
what: |
  A save, gather or barrier that depends on a value which ranks need not share:

  - a loss or metric of a distributed model that was not all-reduced or broadcast;
  - the clock;
  - a flag that a signal handler sets, as on pre-emption;
  - whether a file exists, when the name holds the rank or another rank may be changing it at that moment.

  Step counters and settings are the same on all ranks, and are not reported.
why: |
  The ranks agree most of the time, so the job runs for hours before one of them crosses the threshold a step earlier
  than the rest. It then waits in a collective that the others skip.
bad: |
  model = FSDP(nn.Linear(8, 8))
  loss = model(torch.randn(4, 8)).sum()
  if loss < best:
      state = model.state_dict()
good: |
  model = FSDP(nn.Linear(8, 8))
  loss = model(torch.randn(4, 8)).sum()
  dist.all_reduce(loss)
  if loss < best:
      state = model.state_dict()
fix: none
fix_safety: |
  There is no fix: which value to reduce, and how, is a choice about training.
when_to_ignore: |
  When all ranks validate on the same data with deterministic kernels.
versions: All.
