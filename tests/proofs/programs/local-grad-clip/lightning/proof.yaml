why: The Trainer refuses to clip by norm under FSDP.
fails: is currently not supported for `FSDPPrecision`
family: lightning
