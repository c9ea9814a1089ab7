"""The vocabulary of the library models: each effect, the roles of its arguments, and its options."""

from fsdplint_rules.effects import files, frameworks, models, python, ranks

EFFECTS = python.EFFECTS | ranks.EFFECTS | files.EFFECTS | models.EFFECTS | frameworks.EFFECTS

# What a project may declare in its settings.
USER_EFFECTS = (
    "collective",
    "file",
    "first_only",
    "is_first",
    "load",
    "load_sharded",
    "optimizer",
    "rank",
    "same",
    "save",
    "save_sharded",
    "scheduler",
    "unwrap",
    "world_size",
    "wrap",
)
