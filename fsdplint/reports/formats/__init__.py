"""One module for each `--output-format`, imported only when it is asked for."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fsdplint.reports.paint import Paint
    from fsdplint.reports.results import Results

FOR_PEOPLE = ("full", "concise")
WITH_FIXES = (*FOR_PEOPLE, "json", "sarif")
FORMATS = (*WITH_FIXES, "github", "gitlab", "junit")


def render(name: str, results: Results, paint: Paint) -> str:
    module = importlib.import_module(f"{__name__}.{name}")
    text: str = module.render(results, paint) if name in FOR_PEOPLE else module.render(results)
    return text
