"""Times commands, and installs the linters that fsdplint is compared with."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import venv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
PEERS = {"ruff": "0.17.8", "torchfix": "0.7.0", "semgrep": "1.189.0"}
FSDPLINT = (sys.executable, "-m", "fsdplint")
MEMORY_KB = 6 << 20


class Unfinished(Exception):
    """A command gave no answer. The message says why."""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float  # seconds, of all its processes
    memory: float  # MB at the peak, of all its processes


def peer(name: str) -> str:
    """The peer's command, in an environment of its own under FSDPLINT_PEERS, or else under `.peers_cache/`."""
    home = Path(os.environ.get("FSDPLINT_PEERS") or REPOSITORY / ".peers_cache").resolve() / f"{name}-{PEERS[name]}"
    if not (home / "installed").exists():
        venv.create(home, with_pip=True, clear=True, upgrade_deps=True)  # an old pip cannot resolve Semgrep
        subprocess.run([home / "bin/python", "-m", "pip", "install", "--quiet", f"{name}=={PEERS[name]}"], check=True)
        (home / "installed").touch()
    return str(home / "bin" / name)


def environment(scratch: Path) -> dict[str, str]:
    """For fsdplint from this checkout, with compiled bytecode as an installed package has it."""
    unset = ("PYTHONDONTWRITEBYTECODE", "FSDPLINT_CACHE_DIR", "FSDPLINT_DEBUG")
    return {name: value for name, value in os.environ.items() if name not in unset} | {
        "PYTHONPATH": os.pathsep.join(str(REPOSITORY / folder) for folder in (".", "rules")),
        "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
    }


def run(command: Sequence[str], folder: Path, env: dict[str, str] | None = None, *, weigh: bool = False) -> Cost:
    """Exit status 1 means findings. With `weigh`, the memory of worker processes is sampled too."""
    samples, over = [0.0], threading.Event()
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=errors)
        if weigh:
            threading.Thread(target=_sample_memory, args=(process.pid, samples, over), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        over.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        complaints = errors.read().decode(errors="replace")
    if process.returncode not in (0, 1) or "Traceback (most recent call last)" in complaints:
        raise SystemExit(f"{' '.join(command[:4])} failed:\n{complaints[-2000:]}")
    largest = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(wall, usage.ru_utime + usage.ru_stime, max(largest, *samples))


def capped(command: Sequence[str], folder: Path, env: dict[str, str], seconds: int) -> tuple[Any, float]:
    """The JSON that it prints and its CPU seconds. Raises Unfinished if it fails, or runs out of time or memory."""
    limits = f'ulimit -c 0; ulimit -t {seconds}; ulimit -d {MEMORY_KB}; exec "$@"'
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            ["sh", "-c", limits, "sh", *command], cwd=folder, env=env, stdout=output, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        text, complaints = output.read(), errors.read().decode(errors="replace").strip()
    cpu = usage.ru_utime + usage.ru_stime
    if process.returncode in (0, 1) and text:
        return json.loads(text), cpu
    last = complaints.rpartition("\n")[2] or f"status {process.returncode}"
    raise Unfinished("too slow" if process.returncode < 0 and cpu > seconds - 1 else f"failed: {last}")


def _sample_memory(pid: int, samples: list[float], over: threading.Event) -> None:
    while not over.wait(0.25):
        table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,rss="], capture_output=True, text=True, check=True).stdout
        rows = (tuple(map(int, line.split())) for line in table.splitlines())
        samples.append(sum(_share(own, size) for own, parent, size in rows if pid in (own, parent)) / 1e3)


def _share(pid: int, resident: int) -> int:
    """In KB. Linux divides a page that forked workers share among them; the resident size counts it in each."""
    try:
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()[0])
    except (OSError, IndexError):
        return resident
