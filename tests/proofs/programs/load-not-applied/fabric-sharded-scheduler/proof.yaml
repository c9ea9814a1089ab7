why: Fabric's sharded load restores modules and optimizers only.
fails: the schedule resumed at step 0
fix: safe
family: lightning
