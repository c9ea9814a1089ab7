why: The checkpoint manager saves what it was given, and was not given the scheduler.
fails: the schedule restarted
ranks: 1
