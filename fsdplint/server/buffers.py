"""The texts that are open in the editor."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property

import yaml

from fsdplint.project.discovery import kind
from fsdplint.syntax.scan import listing
from fsdplint.syntax.source import Source, declared_encoding


@dataclass(frozen=True)
class Buffer:
    uri: str
    file: str  # absolute; there may be no such file yet
    text: str
    version: int | None

    @cached_property
    def data(self) -> bytes:
        """What saving would write. A character that the encoding lacks becomes one `?`, so that columns stay."""
        data = self.text.encode(errors="replace")
        if kind(self.file) != "python" or self.text.startswith("\ufeff"):
            return data
        try:
            return self.text.encode(declared_encoding(data), "replace")
        except (SyntaxError, LookupError, ValueError):
            return data

    @cached_property
    def is_broken(self) -> bool:
        """Whether it does not parse. A check would drop all that was known of the file, or pass over a config."""
        try:
            if kind(self.file) == "python":
                listing(Source(self.file, self.data))
            elif self.file.endswith(".json"):
                json.loads(self.data)
            elif self.file.endswith((".yaml", ".yml")):
                for _ in yaml.parse(self.data, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
                    pass
        except Exception:  # a fault of the linter must not end the server
            return True
        return False
