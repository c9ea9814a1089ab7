"""Downloads the packages that `corpus.txt` pins, for `mutants.py` and `fixes.py`. None is installed or run.

`python benchmarks/corpus.py [NAME...]` prints the folders. They are kept in the folder that FSDPLINT_CORPUS names,
or else in `.corpus_cache/` at the top of the repository.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent


def pins() -> dict[str, str]:
    """Versions by package name, spelled with underscores."""
    pairs = (line.split("==") for line in (HERE / "corpus.txt").read_text().split())
    return {name.replace("-", "_"): version for name, version in pairs}


def fetch(names: Iterable[str] | None = None) -> dict[str, Path]:
    """The unpacked wheel of each package, under the name it was asked for. By default, all of them."""
    versions = pins()
    home = Path(os.environ.get("FSDPLINT_CORPUS") or HERE.parent / ".corpus_cache").resolve()
    folders = {}
    for name in versions if names is None else names:
        package = name.replace("-", "_")
        if package not in versions:
            raise SystemExit(f"{name} is not in corpus.txt, which has {', '.join(versions)}")
        folders[name] = home / package
        if not folders[name].exists():
            _download(f"{package}=={versions[package]}", folders[name])
        elif not any(folders[name].glob(f"*-{versions[package]}.dist-info")):
            raise SystemExit(f"{folders[name]} does not hold {package} {versions[package]}; remove it and run again")
    return folders


def _download(pin: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--dest", staging]
        if subprocess.run([sys.executable, "-m", "pip", "download", *options, pin], check=False).returncode:
            raise SystemExit(f"pip could not download {pin}")
        with zipfile.ZipFile(next(Path(staging).glob("*.whl"))) as wheel:
            wheel.extractall(Path(staging, "unpacked"))
        Path(staging, "unpacked").rename(folder)  # last, so that a folder that exists is whole


if __name__ == "__main__":
    for path in fetch(sys.argv[1:] or None).values():
        print(path)
