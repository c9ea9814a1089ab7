why: Lightning 2.0.8 loads into the wrapper alone, so the schedule no longer reaches the real optimizer.
fails: the rate in use is 0.1
family: lightning
ranks: 1
pinned: lightning-2.0.8
