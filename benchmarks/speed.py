"""Times fsdplint beside Ruff, TorchFix and Semgrep on the pinned litgpt, torchtune and torchtitan.

`python benchmarks/speed.py CLONES [cold] [script] [warm] [editor] [scale]` prints one table. CLONES is the folder that
`repositories.py clone` fills. Run it on an idle machine.
"""

from __future__ import annotations

import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles
from typing import IO, Any

from clones import export, pinned
from timing import FSDPLINT, REPOSITORY, Cost, environment, peer, run

REPOSITORIES = ("litgpt", "torchtune", "torchtitan")
TRAINER = "torchtune/recipes/full_finetune_distributed.py"  # about 1,000 lines
SHARED = "torchtune/torchtune/training/_distributed.py"  # every distributed recipe calls into it
SCRIPTS = {"diffusers": "examples/controlnet/train_controlnet_sdxl.py", "torchtune": "recipes/qat_distributed.py"}
COPIED = "litgpt"  # its package has its name
LARGEST = "diffusers"
TORCHFIX_SAMPLE = 20  # it reads one file in so many
PAUSE = 0.15  # seconds between diagnostics and the next key
Row = tuple[str, str, str, str, str]


class Bench:
    def __init__(self, clones: Path, scratch: Path) -> None:
        self.clones = clones
        self.scratch = scratch
        self.project = scratch / "project"
        self.env = environment(scratch)
        self.cold_costs: dict[str, Cost] = {}
        for name in REPOSITORIES:
            self.export(name, self.project / name)
        (self.project / ".fsdplint.yaml").touch()
        (self.project / ".semgrepignore").touch()  # without one, Semgrep skips the tests
        self.files = sorted(str(file.relative_to(self.project)) for file in self.project.rglob("*.py"))
        self.check("--no-cache", folder=REPOSITORY / "examples" / "trainer")  # compiles the bytecode

    def export(self, name: str, folder: Path) -> None:
        (pin,) = pinned([name])
        export(self.clones, pin["repo"], pin["commit"], folder)

    def alone(self, name: str) -> Path:
        """A repository as a project of its own."""
        if not (folder := self.scratch / name).exists():
            self.export(name, folder)
            (folder / ".fsdplint.yaml").touch()
        return folder

    def cold_alone(self, name: str) -> Cost:
        if name not in self.cold_costs:
            self.cold_costs[name] = self.check("--no-cache", folder=self.alone(name), weigh=True)
        return self.cold_costs[name]

    def check(self, *arguments: str, folder: Path | None = None, weigh: bool = False) -> Cost:
        return run([*FSDPLINT, "check", *arguments], folder or self.project, self.env, weigh=weigh)

    def ruff(self) -> float:
        return run([peer("ruff"), "check", "--no-cache", "--isolated", "."], self.project).wall

    def torchfix(self, *files: str) -> Cost:
        return run([peer("torchfix"), "-j1", *files], self.project)

    def semgrep(self) -> Cost:
        rules = str(REPOSITORY / "benchmarks" / "semgrep.yaml")
        options = ["--config", rules, "--metrics=off", "--disable-version-check", "--no-git-ignore", "--quiet"]
        env = {**os.environ, "PATH": os.path.dirname(peer("semgrep")) + os.pathsep + os.environ["PATH"]}
        return run([peer("semgrep"), "scan", *options, "."], self.project, env)

    def lines(self, files: list[str]) -> int:
        return sum((self.project / file).read_bytes().count(b"\n") for file in files)

    def cold(self) -> Iterator[Row]:
        sample = self.files[::TORCHFIX_SAMPLE]
        start = self.torchfix(min(self.files, key=lambda file: self.lines([file]))).cpu
        torchfix = start + (self.torchfix(*sample).cpu - start) * self.lines(self.files) / self.lines(sample)
        semgrep = self.semgrep().cpu
        for title, options in (("Cold, CPU", ()), ("Cold, CPU, --jobs 1", ("--jobs", "1"))):
            shutil.rmtree(self.project / ".fsdplint_cache", ignore_errors=True)
            cost = self.check(*options)
            own = f"{cost.cpu:.1f} s ({cost.wall:.1f} s wall)"
            yield title, own, f"TorchFix {torchfix:.0f} s, scaled", f"1/{torchfix / cost.cpu:.0f}", "1/30"
            yield "", "", f"Semgrep {semgrep:.1f} s", f"{cost.cpu / semgrep:.2f}", "near 1"

    def script(self) -> Iterator[Row]:
        for name, file in SCRIPTS.items():
            own, whole = self.check(file, "--no-cache", folder=self.alone(name)).cpu, self.cold_alone(name).cpu
            title = f"One script that nothing imports, cold, CPU: {Path(file).name}"
            yield title, f"{own:.1f} s", f"all of {name} {whole:.1f} s", f"1/{whole / own:.1f}", "1/5"

    def warm(self) -> Iterator[Row]:
        self.check()
        pairs = [(self.check().wall, self.ruff()) for _ in range(9)]
        own, ruff = map(median, zip(*pairs, strict=True))

        def row(title: str, seconds: float, target: str) -> Row:
            return title, f"{seconds:.2f} s", f"Ruff {ruff:.2f} s", f"{seconds / ruff:.1f}", target

        yield row("Warm, nothing changed", own, "2")
        spread = [file for file in self.files if "def " in (self.project / file).read_text("utf-8")]
        spread = spread[:: len(spread) // 15]
        yield row(f"One file changed, median of {len(spread)} files", median(map(self.hook, spread)), "4")
        for title, file in (("the trainer", TRAINER), ("the module that all trainers use", SHARED)):
            yield row(f"One file changed, {title}", median(self.hook(file, edit) for edit in range(5)), "4")

    def hook(self, file: str, edit: int = 0) -> float:
        path = self.project / file
        path.write_text(edited(path.read_text("utf-8"), edit), "utf-8")
        return self.check(file).wall

    def editor(self) -> Iterator[Row]:
        self.check()
        torchfix = median(self.torchfix(TRAINER).wall for _ in range(3))
        times = list(keystrokes(self.project, self.project / TRAINER, self.env))
        slow = quantiles(times, n=20, method="inclusive")[-1]
        own = f"{slow:.3f} s (median {median(times):.3f} s)"
        yield "Edit to diagnostics, 95th percentile", own, f"TorchFix {torchfix:.2f} s", f"{slow / torchfix:.2f}", "0.1"

    def scale(self) -> Iterator[Row]:
        once = self.alone(COPIED)
        tenfold = shutil.copytree(once, self.scratch / "tenfold")
        for number in range(1, 10):
            name = f"{COPIED}{number}"
            copy = shutil.copytree(once, tenfold / name, ignore=shutil.ignore_patterns(".fsdplint.yaml"))
            (copy / COPIED).rename(copy / name)
            for file in copy.rglob("*.py"):
                file.write_bytes(file.read_bytes().replace(COPIED.encode(), name.encode()))
        one, ten = (self.check("--no-cache", "--jobs", "1", folder=folder).cpu for folder in (once, tenfold))
        yield f"Ten copies of {COPIED}, CPU", f"{ten:.1f} s", f"one copy {one:.1f} s", f"{ten / one:.1f}", "12"
        cost = self.cold_alone(LARGEST)
        yield f"{LARGEST}, cold, memory", f"{cost.memory:.0f} MB ({cost.wall:.0f} s wall)", "", "", "1,500 MB"


def edited(text: str, number: int) -> str:
    """With a new statement in one of its functions, the longest first. A comment would be too easy."""
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    functions.sort(key=lambda node: node.lineno - (node.end_lineno or 0))
    lines = text.split("\n")
    lasts = [node.body[-1] for node in functions if not hasattr(node.body[-1], "decorator_list")]
    lasts = [last for last in lasts if not lines[last.lineno - 1][: last.col_offset].strip()]
    last = lasts[number % len(lasts)] if lasts else None
    lines.insert(last.lineno - 1 if last else len(lines), f"{' ' * last.col_offset if last else ''}edit = {number}")
    return "\n".join(lines)


def keystrokes(project: Path, file: Path, env: dict[str, str]) -> Iterator[float]:
    """The seconds from each change to its diagnostics, through the real language server."""
    pipe = subprocess.PIPE
    with subprocess.Popen([*FSDPLINT, "server"], cwd=project, env=env, stdin=pipe, stdout=pipe) as server:
        assert server.stdin and server.stdout
        text, document = file.read_text("utf-8"), {"uri": file.as_uri(), "version": 0}
        send(server.stdin, "initialize", {"capabilities": {}, "rootUri": project.as_uri()}, id=1)
        receive(server.stdout)
        send(server.stdin, "initialized", {})
        send(server.stdin, "textDocument/didOpen", {"textDocument": {**document, "languageId": "python", "text": text}})
        await_diagnostics(server.stdout, document)
        for number in range(60):
            text, document = edited(text, number), {**document, "version": number + 1}
            time.sleep(PAUSE)
            started = time.perf_counter()
            send(server.stdin, "textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})
            await_diagnostics(server.stdout, document)
            yield time.perf_counter() - started
        server.terminate()


def send(stream: IO[bytes], method: str, params: object, **more: object) -> None:
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
    stream.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    headers = dict(line.split(b":", 1) for line in iter(lambda: stream.readline().strip(), b""))
    if not headers:
        raise SystemExit("the language server stopped")
    return json.loads(stream.read(int(headers[b"Content-Length"])))


def await_diagnostics(stream: IO[bytes], document: dict[str, Any]) -> None:
    while not document.items() <= (params := receive(stream).get("params") or {}).items():
        if "message" in params and params.get("type") == 1:
            raise SystemExit(params["message"])


def main(clones: str = "", *parts: str) -> None:
    known = ["cold", "script", "warm", "editor", "scale"]
    if not os.path.isdir(clones) or not set(parts) <= set(known):
        raise SystemExit(__doc__)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(clones).resolve(), Path(scratch).resolve())
        print(f"{len(bench.files)} files, {bench.lines(bench.files):,} lines, Python {sys.version.split()[0]}\n")
        print("| Measure | fsdplint | Beside | Ratio | Target, at most |\n|---|---|---|---|---|")
        for part in parts or known:
            for row in getattr(bench, part)():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
