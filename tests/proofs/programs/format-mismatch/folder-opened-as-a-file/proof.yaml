why: Fabric's FSDP strategy writes a folder by default.
fails: IsADirectoryError
family: lightning
