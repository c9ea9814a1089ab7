"""The public repositories that `repos.tsv` pins, and their model-labelled tables. Their code is read, and never run.

- `repos.tsv`: the analysis was developed against the set `develop`. Each batch is for figures at first sight.
- `faults.tsv`: a `history` fault was fixed by its project in `fixed_in`, or is still live; a `reading` one was found
  by reading, before any lint.
- `verdicts.tsv`: a finding is `harmful`, `harmless` (true, but no maintainer would act) or `false`.
"""

from __future__ import annotations

import csv
import functools
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

KINDS = (".py", ".yaml", ".yml", ".sh", ".slurm", ".sbatch", ".toml", ".txt", ".lock", ".json", ".cfg")
Row = dict[str, str]


def table(name: str) -> list[Row]:
    with Path(__file__).with_name(f"{name}.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def pinned(only: Sequence[str] | None) -> list[Row]:
    """The repositories of these sets or names, with or without the owner. By default, the set `develop`."""
    pins, chosen = table("repos"), {}
    for word in only or ["develop"]:
        found = {pin["repo"]: pin for pin in pins if word in (pin["set"], pin["repo"], pin["repo"].split("/")[1])}
        if not found:
            raise SystemExit(f"repos.tsv has no set or repository named {word}")
        chosen |= found
    return list(chosen.values())


@functools.cache
def verdicts() -> dict[tuple[str, str, str, int], str]:
    """By repository, code, path and row."""
    return {(row["repo"], row["code"], row["path"], int(row["row"])): row["verdict"] for row in table("verdicts")}


def git_directory(clones: Path, repo: str) -> Path:
    folder = clones / repo.replace("/", "+")
    return folder / "repo" if _is_git(folder / "repo") else folder


def clone(clones: Path, repo: str, commits: Iterable[str]) -> None:
    """Fetches just these commits, unless they are there."""
    if not _is_git(folder := git_directory(clones, repo)):
        subprocess.run(["git", "init", "--quiet", "--bare", folder], check=True)
    if missing := [f"{commit}:refs/pins/{commit}" for commit in commits if not _has(folder, commit)]:
        command = ["git", "-C", folder, "fetch", "--quiet", "--depth", "1", f"https://github.com/{repo}", *missing]
        if subprocess.run(command, check=False).returncode:
            raise SystemExit(f"git could not fetch {repo}")


def export(clones: Path, repo: str, commit: str, root: Path) -> None:
    """Writes one commit's source and config files. `git archive` would fail on a clone that lacks large files."""
    if not _has(folder := git_directory(clones, repo), commit):
        raise SystemExit(
            f"{folder} lacks {commit}; run `python benchmarks/repositories.py clone {clones} --only {repo}`"
        )
    listing = subprocess.check_output(["git", "-C", folder, "ls-tree", "-rz", commit], text=True)
    entries = (line.split("\t", 1) for line in listing.split("\0") if line)
    pipe = subprocess.PIPE
    with subprocess.Popen(["git", "-C", folder, "cat-file", "--batch"], stdin=pipe, stdout=pipe) as blobs:
        assert blobs.stdin and blobs.stdout
        for meta, name in entries:
            mode, _, blob = meta.split()
            if mode.startswith("100") and name.endswith(KINDS):
                blobs.stdin.write(f"{blob}\n".encode())
                blobs.stdin.flush()
                if (size := blobs.stdout.readline().split()[-1]) != b"missing":
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                    (root / name).write_bytes(blobs.stdout.read(int(size) + 1)[:-1])


@contextmanager
def exported(clones: Path, repo: str, commit: str) -> Iterator[Path]:
    """A temporary copy, in a folder that holds nothing else."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve() / "project"
        export(clones, repo, commit, root)
        yield root


def _is_git(folder: Path) -> bool:
    return (folder / "HEAD").exists() or (folder / ".git").exists()


def _has(folder: Path, commit: str) -> bool:
    command = ["git", "-C", folder, "cat-file", "-e", f"{commit}^{{commit}}"]
    return not subprocess.run(command, capture_output=True, check=False).returncode
