"""Where a rehearsed job runs: a copy of the disk, under the kernel's confinement."""
