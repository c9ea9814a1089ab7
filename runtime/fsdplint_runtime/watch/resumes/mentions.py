"""What the program's text may do with a checkpoint.

A read of a dict leaves no trace, and a restore that a flag has turned off is no fault. So an entry counts as unread
only if no line could read it.
"""

from __future__ import annotations

import ast
import functools
import os
import re
import sys
from collections.abc import Iterable
from types import ModuleType

from fsdplint_rules.places import Site
from fsdplint_runtime.watch import source
from fsdplint_runtime.watch.resumes.contents import Keys, Kind

_SETTINGS = re.compile(r"(cfg|conf|config|args|opts|options|params|settings)(\.get)?$", re.IGNORECASE)
_RESTORES = {
    Kind.OPTIMIZER: r"opt[\w\[\]\"']*\.load_state_dict|set_(optimizer_)?state_dict\(",
    Kind.SCHEDULER: r"(sched|lr)[\w\[\]\"']*\.load_state_dict",
    Kind.SCALER: r"scaler[\w\[\]\"']*\.load_state_dict",
}
_ANY_ENTRY = r"(load_state_dict|setattr)\((.*, )?[\w.]+(\[[^\"'\]]|\.(get|pop)\([^\"']|\))|__dict__\.update\("


class Mentions:
    def __init__(self, sites: Iterable[Site]) -> None:
        self._files = {site.file for site in sites}

    def reads(self, keys: Keys) -> bool:
        name = next((key for key in reversed(keys) if isinstance(key, str)), None)
        if name is None:
            return True
        quoted = f"[\"']{re.escape(name)}[\"']"
        for found in re.finditer(quoted, self._text):
            before = self._text[max(0, found.start() - 80) : found.start()].rstrip()
            after = self._text[found.end() : found.end() + 8]
            is_written = re.match(r"\]\s*=[^=]", after) or (after.startswith(":") and before.endswith(("{", ",")))
            if not is_written and not (before.endswith(("[", "(")) and _SETTINGS.search(before[:-1])):
                return True
        return False

    def names(self, keys: Keys) -> bool:
        return any(re.search(f"[\"']{re.escape(key)}[\"']", self._text) for key in keys if isinstance(key, str))

    def restores(self, kind: Kind) -> bool:
        return bool(re.search(_RESTORES[kind], self._text, re.IGNORECASE))

    def reads_any(self, load: Site | None) -> bool:
        """Whether entries may be picked by a variable, as in a loop over all of them."""
        nodes = source.around(load) if load else [None]
        match nodes[-1]:
            case ast.Expr(ast.Call(func=ast.Attribute(attr="load"))):  # what it returns is dropped
                return False
        if load and nodes[0] and (name := source.variable_set_at(load)):
            uses = [_use(node, name) for node in ast.walk(nodes[0])]
            if "any" in uses or "escapes" not in uses:
                return "any" in uses
        return bool(re.search(_ANY_ENTRY, self._text))

    @functools.cached_property
    def _text(self) -> str:
        """That of the files on the stack, and of the imported modules that lie beside or below them."""
        folders = {os.path.dirname(file) + os.sep for file in self._files if os.path.isabs(file)}
        folders = {folder for folder in folders if not folder.endswith(f"-packages{os.sep}")}
        modules = (each for each in list(sys.modules.values()) if type(each) is ModuleType)
        files = (str(vars(module).get("__file__")) for module in modules)
        near = [file for file in files if any(_lies_in(file, folder) for folder in folders)]
        return "\n".join(map(source.text_of, {*self._files, *near}))


def _use(node: ast.AST, name: str) -> str | None:
    """What a node does with the dict of that name, unless it takes a fixed entry or none."""
    if not any(isinstance(each, ast.Name) and each.id == name for each in ast.iter_child_nodes(node)):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=held), attr="get" | "pop"), args=[key, *_]):
                return "any" if held == name and not isinstance(key, ast.Constant) else None
        return None
    match node:
        case ast.Subscript(slice=ast.Constant()) | ast.Attribute(attr="get" | "pop") | ast.Compare() | ast.Delete():
            return None
        case ast.Assign(value=value) if not (isinstance(value, ast.Name) and value.id == name):
            return None
        case ast.Subscript() | ast.Attribute() | ast.For() | ast.comprehension() | ast.keyword(arg=None):
            return "any"
    return "escapes"


def _lies_in(file: str, folder: str) -> bool:
    return file.startswith(folder) and file.endswith(".py") and "-packages" not in file[len(folder) :]
