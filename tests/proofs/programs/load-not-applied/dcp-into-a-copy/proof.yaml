why: DCP fills the gathered copy, and nothing puts that into the FSDP1 model.
fails: the weights were not restored
fix: safe
