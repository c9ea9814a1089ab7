"""What torch's calls mean to a walk: models, optimizers, state dicts, files and ranks, recorded as facts."""
