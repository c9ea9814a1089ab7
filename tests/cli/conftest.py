import io
import json
import sys
from dataclasses import dataclass

import pytest

from fsdplint.cli import run


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: bytes
    err: str

    @property
    def out(self):
        return self.stdout.decode()


class Project:
    """A repository that is the current folder, and the command run in this process."""

    def __init__(self, root, capture, monkeypatch):
        self.root, self._capture, self._monkeypatch = root, capture, monkeypatch

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def run(self, *arguments, stdin=b""):
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = run(arguments)
        out, err = self._capture.readouterr()
        return Finished(status, out, err.decode())

    def findings(self, *arguments, **keywords):
        finished = self.run("check", "--output-format", "json", *arguments, **keywords)
        assert finished.status in (0, 1), finished.err
        return json.loads(finished.out)

    def found(self, *arguments, **keywords):
        return [f"{each['filename']} {each['code']}" for each in self.findings(*arguments, **keywords)]


@pytest.fixture
def project(tmp_path, capsysbinary, monkeypatch):
    root = tmp_path / "repo"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("FSDPLINT_DEBUG", "1")
    for name in ("FORCE_COLOR", "NO_COLOR", "FSDPLINT_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    return Project(root, capsysbinary, monkeypatch)
