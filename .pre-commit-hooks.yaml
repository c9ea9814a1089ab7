# Each run follows the whole project, so one process takes all the files. `verbose` shows warnings, which do not fail.
- id: fsdplint
  name: fsdplint
  description: Find the checkpoint faults that crash, hang or corrupt FSDP training.
  entry: fsdplint check
  language: python
  files: &files |
    (?x)
      \.(py|ipynb|yaml|yml|json|sh|bash|zsh|slurm|sbatch|sub|pbs|job|mk)$
    | (^|/)(Makefile|makefile|GNUmakefile|[Jj]ustfile|setup\.cfg|Pipfile)$
    | (^|/)((pyproject|pylock|pixi)\.toml|(uv|poetry|pdm|Pipfile)\.lock)$
    | (requirements|constraints|\breqs)[^/]*(/[^/]*)?\.(txt|in|lock)$
  require_serial: true
  verbose: true

- id: fsdplint-fix
  name: fsdplint --fix
  description: Apply the safe fixes, and report the checkpoint faults that remain.
  entry: fsdplint check --fix
  language: python
  files: *files
  require_serial: true
  verbose: true
