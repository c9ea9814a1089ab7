why: Fabric's save ends in a barrier, even under DDP.
hangs: fabric.save(
fix: safe
family: lightning
