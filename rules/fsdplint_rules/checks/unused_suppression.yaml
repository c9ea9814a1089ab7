code: FSDP002
name: unused-suppression
summary: An ignore comment hides nothing.
runs: [static]
opt_in: true
messages:
  unused: "This comment suppresses {rules}, which is not reported here. Remove it."
what: |
  A `# noqa: FSDP...` or `# fsdplint: ignore[...]` comment that names a rule with no finding on its line.
why: |
  The fault that the comment excused is gone or has moved. Left in place, the comment would hide the next one.
bad: |
  torch.save({"step": 1}, "last.pt")  # noqa: FSDP101
good: |
  torch.save({"step": 1}, "last.pt")
fix: mixed
fix_safety: |
  The fix removes the unused names, or the whole comment. It is unsafe when a name belongs to no rule, since that may be a
  typing mistake.
when_to_ignore: |
  When the finding appears only under other settings, such as another `--sharding` or `--target-version`.
versions: Independent of library versions.
