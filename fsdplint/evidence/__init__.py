"""What files other than Python say about a job: configs, launch scripts and versions."""
