"""The programs under `programs/<rule>/<form>/`, and their bad and good versions.

The files, as they are, are the bad program. In the good one, lines that end in `#-` are gone, and lines that start with
`#+` are in force. The finding must point at a line that ends in `#-` or `#!`.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

PROGRAMS = Path(__file__).parent / "programs"
COMMON = PROGRAMS / "common"
_MARK = re.compile(r"[ ]+#[-!]$")
_ADDED = re.compile(r"^( *)#\+ ?")


@dataclass(frozen=True)
class Proof:
    """The fields after `folder` come from its `proof.yaml`."""

    folder: Path
    why: str
    fails: str = ""  # a regular expression for the bad program's output
    hangs: str = ""  # or the code at which a rank waits until its time is up
    fix: str | None = None  # "safe" or "unsafe"
    family: str = "torch"
    ranks: int = 2
    nodes: int = 1
    config: str | None = None  # Accelerate's launcher file, here or in `common/`
    slow_disk: bool = False  # makes a race come out the same way every time
    pinned: str | None = None  # an environment of `pinned.py`

    @property
    def rule(self):
        return self.folder.parent.name

    def __str__(self):
        return f"{self.rule}/{self.folder.name}" + ("/pinned" if self.pinned else "")

    def bad(self):
        """The text of each file, by name."""
        return self._version(lambda line: "" if _ADDED.match(line) else _MARK.sub("", line))

    def good(self):
        files = self._version(lambda line: "" if line.endswith("#-\n") else _ADDED.sub(r"\1", _MARK.sub("", line)))
        # JSON has no comments, so its good version is a file of its own.
        return files | {file.name: file.read_text() for file in self.folder.glob("good/*")}

    def marked(self):
        """The files and rows of the bad program that a finding may point at."""
        files = self._version(lambda line: "" if _ADDED.match(line) else line)
        rows = ((name, row, line) for name, text in files.items() for row, line in enumerate(text.splitlines(), 1))
        return {(name, row) for name, row, line in rows if _MARK.search(line)}

    def _version(self, convert):
        own = [file for file in self.folder.iterdir() if file.is_file() and file.name != "proof.yaml"]
        code = "".join(file.read_text() for file in own)
        shared = [file for file in COMMON.iterdir() if f"from {file.stem} import" in code or file.name == self.config]
        return {file.name: "".join(map(convert, file.read_text().splitlines(True))) for file in (*shared, *own)}


def proofs():
    return [Proof(file.parent, **yaml.safe_load(file.read_text())) for file in sorted(PROGRAMS.glob("*/*/proof.yaml"))]
