"""The configs that a script runs with, as whole documents."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from fsdplint.configs import hydra
from fsdplint.configs.commands import Start
from fsdplint.configs.files import Files
from fsdplint.configs.options import child, mapping, merged, named, nested, text_of
from fsdplint.configs.survey import Survey
from fsdplint_rules.facts import Option

Documents = tuple[Option, ...]

_SUFFIXES = (".yaml", ".yml", ".json")
_COMMENTED_COMMAND = re.compile(r"^[ \t]*#(.*?)(?:--config\b|\S\.ya?ml\b)", re.MULTILINE)
_CONTINUATION = re.compile(r"\\\r?\n[ \t]*#")


@lru_cache(maxsize=4096)  # each script asks about every config
def commented_words(text: str) -> tuple[str, ...]:
    """The words that stand before the config in a command that a config's own comments give."""
    commands = _COMMENTED_COMMAND.findall(_CONTINUATION.sub(" ", text)) if "#" in text else ()
    return tuple(word for command in commands for word in command.split())


class Launched:
    def __init__(self, files: Files, survey: Survey) -> None:
        self._files = files
        self._survey = survey
        self._composed: dict[object, Option | None] = {}
        self._tied: dict[tuple[str, str], Documents] = {}

    def at(self, path: str, folder: str) -> Documents:
        """The files that a path in the code can mean."""
        return _present(map(self._files.document, self._files.find(path, folder, "config")))

    def tied(self, script: str, flag: str = "") -> Documents:
        """Those that a command gives the script, in a shell script or in the config's own comments.

        If a command has a flag of the name `flag`, only that one counts.
        """
        if (script, flag) not in self._tied:
            found = [
                self._overridden(document, start)
                for start in self._starts(script)
                for document in self._given(start, flag)
            ]
            self._tied[script, flag] = (*found, *_present(map(self._compose, self._commenting(script))))
        return self._tied[script, flag]

    def of_hydra(self, script: str, folder: str, name: str) -> Documents:
        """What `hydra.main` composes from a folder of configs: unasked, and for each command that starts the script."""
        found = [self._compose(self._in_folder(folder, name))]
        for start in self._starts(script):
            path = text_of(named(start.arguments, "config_path", "cp"))
            base = os.path.join(os.path.dirname(script), path) if path else folder
            file = self._in_folder(base, text_of(named(start.arguments, "config_name", "cn")) or name)
            groups = {
                option.key: text_of(option)
                for option in start.arguments
                if self._in_folder(os.path.join(base, option.key), text_of(option))
            }
            document = self._compose(file, **groups)
            found.append(document and self._overridden(document, start))
        return _present({id(document): document for document in found}.values())

    def nearby(self, script: str, path: tuple[str, ...], keys: tuple[str, ...]) -> Documents:
        """The nodes at this key path that name a class, in the configs that lie nearest to the script."""
        files, nodes = self._files, []
        for file in files.of("config"):
            text = files.text(file)
            is_option = os.path.basename(os.path.dirname(file)) == path[-1]  # of a Hydra group
            if any(key in text for key in keys) and (is_option or all(key in text for key in path)):
                node = child(files.document(file), *path) or (files.document(file) if is_option else None)
                if node and hydra.target(node, keys):
                    nodes.append((len(os.path.commonpath([file, script])), node))
        deepest = max((depth for depth, _ in nodes), default=0)
        return tuple(node for depth, node in nodes if depth == deepest)

    def _starts(self, script: str) -> list[Start]:
        return list(
            {id(run.start): run.start for run in self._survey.runs if script in (run.start.scripts or ())}.values()
        )

    def _given(self, start: Start, flag: str) -> Iterator[Option]:
        own = named(start.arguments, flag)
        paths = [str(own.value)] if own else [*(str(option.value) for option in start.arguments), *start.positionals]
        for path in paths:
            if path.endswith(_SUFFIXES):
                yield from _present(map(self._compose, self._files.find(path, start.folder, "config")))

    def _commenting(self, script: str) -> Iterator[str]:
        files, stem = self._files, os.path.splitext(os.path.basename(script))[0]
        for file in files.of("config"):
            words = commented_words(files.text(file)) if stem in files.text(file) else ()
            paths = {f"{word.removesuffix('.py').replace('.', '/')}.py" for word in words if stem in word}
            if any(script in files.find(path, os.path.dirname(file), "python") for path in paths):
                yield file

    def _in_folder(self, folder: str, name: str) -> str | None:
        file = os.path.normpath(os.path.join(folder, f"{name.removesuffix('.yaml')}.yaml"))
        return file if file in self._files else None

    def _compose(self, file: str | None, /, **groups: str) -> Option | None:
        recipe = (file, *sorted(groups.items()))
        if recipe not in self._composed:
            self._composed[recipe] = hydra.compose(file, self._files, groups) if file else None
        return self._composed[recipe]

    @staticmethod
    def _overridden(document: Option, start: Start) -> Option:
        """Only a command's choice of a class is applied. Its other values are no surer than the file's."""
        classes = [nested(option) for option in start.arguments if option.key.rpartition(".")[2] in hydra.TARGET_KEYS]
        return mapping("", merged(document.children or (), classes)) if classes else document


def _present(documents: Iterable[Option | None]) -> Documents:
    return tuple(document for document in documents if document is not None)
