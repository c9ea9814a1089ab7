"""Runs a function as soon as the job has imported a module."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], None]


class ImportHooks(MetaPathFinder):
    def __init__(self) -> None:
        self._waiting: dict[str, list[Callback]] = {}

    def when_imported(self, name: str, callback: Callback) -> None:
        if (module := sys.modules.get(name)) is not None:
            callback(module)
            return
        self._waiting.setdefault(name, []).append(callback)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def remove(self) -> None:
        self._waiting.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        callbacks = self._waiting.pop(name, None)
        if callbacks is None:
            return None
        # The name is off the list meanwhile, because another import hook may ask every finder in turn, as this does.
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next((spec for spec in specs if spec is not None), None)
        finally:
            self._waiting[name] = callbacks
        if spec is not None and spec.loader is not None:
            spec.loader = _Notifying(spec, spec.loader, self._imported)
        return spec

    def _imported(self, name: str, module: ModuleType) -> None:
        for callback in self._waiting.pop(name, ()):
            callback(module)


class _Notifying(Loader):
    def __init__(self, spec: ModuleSpec, loader: Loader, notify: Callable[[str, ModuleType], None]) -> None:
        self._spec, self._loader, self._notify = spec, loader, notify

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        if self._spec.loader is self:
            module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._notify(self._spec.name, sys.modules.get(self._spec.name, module))
