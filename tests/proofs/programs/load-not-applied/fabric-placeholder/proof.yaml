why: Fabric replaces the entry of the state, and leaves the caller's dict empty.
fails: the schedule resumed at step 0
fix: unsafe
family: lightning
ranks: 1
