"""`fsdplint rules` and `fsdplint explain`."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence

from fsdplint.cli import terminal
from fsdplint.settings import SettingsError, unknown_rule
from fsdplint_rules import catalogue
from fsdplint_rules.catalogue import Rule

_HEADINGS = ("Code", "Name", "Runs", "Fix", "Reports")
_FIXES = {"none": "-", "safe": "safe", "unsafe": "unsafe", "mixed": "safe/unsafe"}
_LEGEND = "static: `fsdplint check`. runtime: on live ranks. `fsdplint explain CODE` tells more."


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
    from rich.table import Column, Table

    columns = (Column(heading, no_wrap=heading != "Reports") for heading in _HEADINGS)
    table = Table(*columns, box=None, pad_edge=False, caption=_LEGEND, caption_justify="left")
    group = None
    for rule in rules:
        if rule.group != group:
            table.add_row("", group := rule.group, style="bold blue")
        table.add_row(*_cells(rule))
    Console(markup=False, emoji=False).print(table)
