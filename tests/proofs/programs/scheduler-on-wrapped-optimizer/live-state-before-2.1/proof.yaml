why: The same dict is saved and loaded, so the fix must leave the live scheduler in it.
fails: Can't pickle .*FabricSGD
fix: unsafe
family: lightning
ranks: 1
pinned: torch-2.0
