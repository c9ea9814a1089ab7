why: The FSDP strategy takes the URL for a local folder. A store in memory stands in for a bucket.
fails: nothing reached the bucket
family: lightning
