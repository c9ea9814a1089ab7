why: The scheduler goes on driving the optimizer that was replaced.
fails: the rate is still 0.1
