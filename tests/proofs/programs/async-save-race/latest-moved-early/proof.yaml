why: For a while, `latest` names a checkpoint that a restarted job could not read.
fails: latest is incomplete
fix: unsafe
slow_disk: true
