"""`fsdplint rules` and `fsdplint explain`."""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Sequence

from fsdplint.cli import terminal
from fsdplint.project.settings import SettingsError, unknown_rule
from fsdplint_rules import catalogue
from fsdplint_rules.catalogue import Rule

_HEADINGS = ("Code", "Name", "Runs", "Fix", "Reports")
_FIXES = {"none": "-", "safe": "safe", "unsafe": "unsafe", "mixed": "safe/unsafe"}
_ROOM_FOR_SUMMARIES = 100
_LEGEND = "\nboth: statically and at run time. `fsdplint explain CODE` tells more."


def list_rules(*, as_json: bool) -> None:
    rules = catalogue.rules()
    if as_json:
        keys = ("code", "name", "group", "summary", "runs", "fix", "opt_in")
        rows = [{key: getattr(rule, key) for key in keys} for rule in rules]
        terminal.write(json.dumps(rows, indent=2) + "\n", sys.stdout)
    elif sys.stdout.isatty():
        _print_table(rules)
    else:
        terminal.write(_plain_table(rules), sys.stdout)


def explain_rule(word: str) -> None:
    rule = catalogue.find("FSDP" + word if word.isdigit() else word.replace("_", "-"))
    if rule is None:
        raise SettingsError(unknown_rule(word))
    if not sys.stdout.isatty():
        terminal.write(rule.markdown(), sys.stdout)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console(width=terminal.paint_for(sys.stdout).columns).print(Markdown(rule.markdown(), code_theme="ansi_dark"))


def _cells(rule: Rule) -> tuple[str, ...]:
    runs = "static" if rule.runs == ("static",) else "both" if "static" in rule.runs else "runtime"
    return rule.code, rule.name, runs, _FIXES[rule.fix], rule.summary + (" Off unless selected." * rule.opt_in)


def _plain_table(rules: Sequence[Rule]) -> str:
    """One line for each rule, for grep."""
    rows = [_HEADINGS, *map(_cells, rules)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def _print_table(rules: Sequence[Rule]) -> None:
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False)
    shown = len(_HEADINGS) - (console.width < _ROOM_FOR_SUMMARIES)
    table = Table(*_HEADINGS[:shown], box=None, pad_edge=False)
    for group, members in itertools.groupby(rules, key=lambda rule: rule.group):
        table.add_row("", group, style="bold blue")
        for rule in members:
            table.add_row(*_cells(rule)[:shown])
    console.print(table)
    console.print(_LEGEND, highlight=False)
