why: Fabric's full format does not create the parent folder.
fails: Parent directory checkpoints does not exist
fix: safe
family: lightning
