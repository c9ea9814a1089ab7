"""Writes the rule pages from the rules' YAML: `python -m fsdplint_rules.pages docs/rules`."""

from __future__ import annotations

import itertools
import sys
from pathlib import Path

from fsdplint_rules.catalogue import Rule, rules

_NOTICE = "<!-- Generated from rules/fsdplint_rules/checks by `python -m fsdplint_rules.pages docs/rules`. -->\n\n"
_INTRODUCTION = """\
# Rules

`fsdplint explain CODE` prints any of these pages. "Runs" says where a rule is checked: `static` by `fsdplint check`,
`guard` by the runtime guard, `watch` by `watch()`, and `inspect` by `fsdplint inspect`. `--fix` applies safe fixes, and
`--unsafe-fixes` adds the others; a rule marked "mixed" has both kinds.
"""


def pages() -> dict[str, str]:
    """The text of each page, by file name."""
    texts = {f"{rule.name}.md": rule.markdown() for rule in rules()} | {"README.md": _index()}
    return {name: _NOTICE + text for name, text in texts.items()}


def _index() -> str:
    lines = [_INTRODUCTION]
    for group, members in itertools.groupby(rules(), key=lambda rule: rule.group):
        lines += [f"## {group}\n", "| Code | Name | Reports | Runs | Fix |", "|---|---|---|---|---|"]
        lines += [*map(_row, members), ""]
    return "\n".join(lines)


def _row(rule: Rule) -> str:
    fix = "" if rule.fix == "none" else rule.fix
    return f"| {rule.code} | [{rule.name}]({rule.name}.md) | {rule.summary} | {', '.join(rule.runs)} | {fix} |"


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in pages().items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write(Path(sys.argv[1]))
