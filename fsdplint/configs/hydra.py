"""Nodes that name a class, as Hydra and LightningCLI write them, and Hydra's `defaults` lists."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from fsdplint.configs.commands import Start
from fsdplint.configs.files import Files
from fsdplint.configs.options import child, constant, mapping, merged, named, text_of
from fsdplint_rules.facts import Option

_MAX_FILES = 100  # of one composition
TARGET_KEYS = ("_target_", "class_path", "_component_", "target")
ARGUMENT_KEYS = ("init_args", "dict_kwargs", "params")
SWITCHES = ("_partial_", "_recursive_", "_convert_")


def target(node: Option | None, keys: Sequence[str] = TARGET_KEYS) -> str:
    """The qualified name of the class or function that a node names."""
    options = [option for option in (node.children or () if node else ()) if option.key in keys]
    # `target` is also an ordinary word, as for a column of a data set.
    names = (text_of(option) for option in options if option.key != "target" or "." in text_of(option))
    return next((name for name in names if all(map(str.isidentifier, name.split(".")))), "")


def names_class(node: Option) -> bool:
    """Whether it, or a node below it, does."""
    items = node.value if isinstance(node.value, tuple) else node.children or ()
    return bool(target(node)) or any(names_class(item) for item in items if isinstance(item, Option))


def arguments(node: Option | None) -> tuple[Option, ...]:
    apart = target(node, ("class_path", "target")) and not target(node, ("_target_", "_component_"))
    holders = [child(node, key) for key in ARGUMENT_KEYS] if apart else [node]
    options = (option for holder in holders if holder for option in holder.children or ())
    return tuple(option for option in options if not option.key.startswith("_"))


def compose(file: str, files: Files, choices: Mapping[str, str] | None = None) -> Option | None:
    """A file with its `defaults` merged in. `choices` pick other options of its groups."""
    if files.document(file) is None:
        return None
    return mapping("", _composed(file, files, dict(choices or {}), []))


def _defaults(document: Option | None) -> Iterator[tuple[str, str]]:
    """Pairs of a group, which is empty for a file beside this one, and the option."""
    entries = constant(child(document, "defaults"))
    for entry in entries if isinstance(entries, tuple) else ():
        if isinstance(entry, Option):
            yield from ((option.key, text_of(option)) for option in entry.children or ())
        else:
            yield "", str(entry)


def _composed(file: str, files: Files, choices: dict[str, str], seen: list[str]) -> tuple[Option, ...]:
    document = files.document(file)
    if document is None or len(seen) > _MAX_FILES or seen.count(file) > 2:
        return ()
    seen.append(file)
    own = tuple(option for option in document.children or () if option.key != "defaults")
    defaults = list(_defaults(document))
    options: tuple[Option, ...] = ()
    for entry, name in defaults if ("", "_self_") in defaults else [*defaults, ("", "_self_")]:
        group, _, package = entry.rpartition(" ")[2].strip("/").partition("@")
        found = None if name == "_self_" else _option_file(file, group, choices.get(group, name), files)
        part = own if name == "_self_" else _composed(found, files, choices, seen) if found else ()
        if found and "@package _global_" not in files.text(found):
            for key in reversed([key for key in (package or group).replace("/", ".").split(".") if key.strip("_")]):
                part = part if key in ("_global_", "_here_") else (mapping(key, part),)
        options = merged(options, part)
    return options


def _option_file(file: str, group: str, name: str, files: Files) -> str | None:
    stem = os.path.join(group, name.removesuffix(".yaml").lstrip("/"))
    for folder in files.folders_up(os.path.dirname(file)):
        found = os.path.normpath(os.path.join(folder, f"{stem}.yaml"))
        if found in files and found != file:
            return found
    return None


def chosen(start: Start, candidates: list[str], files: Files) -> Option | None:
    """The config of a command that names it, or that picks an option of one of its groups or overrides a key."""
    name = text_of(named(start.arguments, "config_name", "cn")).removesuffix(".yaml")
    choices = {option.key: text_of(option) for option in start.arguments}
    stems = {os.path.splitext(os.path.basename(script))[0] for script in start.scripts or ()}
    fitting = []
    for file in candidates:
        stem = os.path.splitext(os.path.basename(file))[0]
        document = files.document(file)
        keys = {group for group, _ in _defaults(document)} | {option.key for option in arguments(document)}
        touched = keys & {key.partition(".")[0] for key in choices} & {"trainer", "fabric", "experiment"}
        if stem == os.path.basename(name) if name else touched:
            fitting.append((stem not in stems, file.count(os.sep), file))
    return compose(min(fitting)[2], files, choices) if fitting else None
