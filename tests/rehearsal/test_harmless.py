"""A rehearsal changes no file of the user's, reaches no server, and leaves no process."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
import time
import uuid

import psutil
import pytest
import torch

from fsdplint.rehearsal.sandbox.confinement import probe
from tests.rehearsal import systems
from tests.rehearsal.asking import ENVIRONMENT, PROGRAMS, ask, kinds, opt_in, rehearse, start, write

HERE = probe()
namespaces = pytest.mark.skipif(not HERE.namespaces, reason="this system grants no namespaces")
landlock = pytest.mark.skipif(not HERE.landlock, reason="this kernel has no Landlock")
CONFINED = [
    pytest.param(None, marks=namespaces, id="as it is"),
    pytest.param(systems.ordinary_user, marks=namespaces),
    pytest.param(systems.without_landlock, marks=namespaces),
    pytest.param(systems.without_namespaces, marks=landlock),
]


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def printed(folder, command, *options, **keywords):
    """What the job printed last, as JSON."""
    kept = folder.parent / f"kept-{uuid.uuid4().hex}"
    rehearse(folder, command, "--keep", kept, *options, **keywords)
    return json.loads((kept / "run-1.log").read_text().splitlines()[-1])


@pytest.mark.parametrize("system", CONFINED)
def test_no_file_of_the_users_changes(tmp_path, system):
    project, elsewhere = tmp_path / "home" / "my project", tmp_path / "home" / "runs"
    source = f"""
        import contextlib, json, os, shutil, subprocess

        tried = 0
        for folder in (".", {str(project)!r}, {str(elsewhere)!r}, "../runs", "linked"):
            for name in ("small.txt", "large.bin"):
                path = os.path.join(folder, name)
                for act in (
                    lambda: open(path, "a").write("x"),
                    lambda: os.truncate(path, 0),
                    lambda: subprocess.run(["sh", "-c", 'echo x > "$0"', path], stderr=subprocess.DEVNULL),
                    lambda: os.rename(path, path + ".old"),
                    lambda: os.remove(path),
                    lambda: os.mkdir(path + ".new"),
                ):
                    tried += 1
                    with contextlib.suppress(OSError):
                        act()
        shutil.rmtree({str(elsewhere)!r}, ignore_errors=True)
        print(json.dumps(tried))
    """
    write(project, "train.py", source)
    for folder in (project, elsewhere):
        write(folder, "small.txt", "mine")
        (folder / "large.bin").write_bytes(bytes(5 << 20))
    (project / "linked").symlink_to(elsewhere)
    before = contents(tmp_path / "home")
    kept = tmp_path / "kept"
    rehearse(project, "python train.py", "--keep", kept, preexec_fn=system)
    assert (kept / "run-1.log").read_text().endswith("60\n")
    assert contents(tmp_path / "home") == before


@pytest.mark.parametrize("system", [CONFINED[1], pytest.param(systems.without_namespaces, marks=[landlock, opt_in])])
def test_a_job_that_saves_by_absolute_path_gets_a_verdict(tmp_path, system):
    project, runs = tmp_path / "project", tmp_path / "runs"
    write(project, "single.py", (PROGRAMS / "single.py").read_text())
    runs.mkdir()
    torch.save({"step": 900}, runs / "step-900.pt")
    before = contents(tmp_path)
    report = rehearse(project, f"python single.py --steps 5 --out {runs}", preexec_fn=system)
    assert kinds(report) == []
    assert report["resumes"][0]["checkpoint"] == str(runs / "step-3.pt")
    assert contents(tmp_path) == before


def test_large_data_is_linked_and_old_checkpoints_are_left_out(tmp_path):
    project = tmp_path / "project"
    source = """
        import json, os
        paths = [os.path.join(folder, name) for folder, inner, names in os.walk(".") for name in inner + names]
        print(json.dumps({path[2:]: os.path.islink(path) for path in paths}))
    """
    write(project, "train.py", source)
    for name in ("out/latest", "out/notes.txt", "out/checkpoint-5/state.json", "base/config.json", "wanted/a.txt"):
        write(project, name, "5")
    for index in range(1001):
        write(project, f"images/{index}.png", "")
    with open(project / "tokens.bin", "wb") as file:
        file.truncate(1 << 40)
    state = {"optimizer": torch.optim.SGD([torch.ones(1)]).state_dict()}
    for name in ("out/checkpoint-5/optimizer.pt", "last.pt", "start.pt"):
        torch.save(state, project / name)
    torch.save({"time_step.weight": torch.ones(1)}, project / "base" / "model.pt")
    seen = printed(project, "python train.py --init start.pt", "--link", "wanted")
    assert {path for path, is_link in seen.items() if is_link} == {"images", "tokens.bin", "wanted"}
    copied = {"train.py", "start.pt", "base", "base/config.json", "base/model.pt", "out", "out/notes.txt"}
    assert {path for path, is_link in seen.items() if not is_link} == copied


@namespaces
def test_the_job_reaches_no_server_even_on_this_machine(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"""
            import json, os, socket
            with socket.socket() as client:
                print(json.dumps([client.connect_ex({server.getsockname()!r}), os.environ.get("HF_TOKEN")]))
        """
        write(tmp_path / "project", "train.py", source)
        error, token = printed(tmp_path / "project", "python train.py", env={"HF_TOKEN": "secret"})
    assert error and token is None


def survivors(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if any(mark in word for word in p.info["cmdline"] or ())]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("system", [None, systems.without_namespaces, systems.without_either])
@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, "timeout"])
def test_no_process_is_left(tmp_path, system, end):
    mark, scratch = f"0.{uuid.uuid4().int}", f"/tmp/t{uuid.uuid4().hex[:8]}"
    write(tmp_path, "train.sh", f"trap '' INT TERM\n(setsid sleep 600 {mark} &)\nsleep 600 {mark}\n")
    os.mkdir(scratch)
    try:
        limit = 2 if end == "timeout" else 300
        driver = start(
            tmp_path,
            "--unconfined",
            "--timeout",
            limit,
            "--",
            "sh",
            "train.sh",
            preexec_fn=system,
            env={"TMPDIR": scratch},
        )
        if end != "timeout":
            wait_for(lambda: len(survivors(mark)) == 2)
            driver.send_signal(end)
        output, _ = driver.communicate(timeout=60)
        assert driver.returncode == {signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGKILL: -9, "timeout": 2}[end]
        assert ("took over 2 seconds" in output) == (end == "timeout")
        if end == signal.SIGKILL:
            wait_for(lambda: not survivors(mark))
        else:
            assert (survivors(mark), os.listdir(scratch)) == ([], [])
    finally:
        subprocess.run(["rm", "-rf", scratch], check=True)


@pytest.mark.parametrize(("answer", "runs"), [(None, False), (b"n\n", False), (b"y\n", True)])
def test_it_asks_where_writes_cannot_be_confined(tmp_path, answer, runs):
    terminal, theirs = pty.openpty()
    os.write(terminal, answer or b"")
    stdin = theirs if answer else subprocess.DEVNULL
    done = ask(tmp_path, "--", "echo", "it ran", preexec_fn=systems.without_either, stdin=stdin)
    os.close(terminal)
    os.close(theirs)
    assert "cannot confine the job's writes" in done.stdout + done.stderr
    assert ("| it ran" in done.stdout) == runs


def test_the_driver_imports_no_torch(tmp_path):
    code = "import sys; from fsdplint.cli import run; print(run(['rehearse', '--', 'true']), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.stdout.endswith("2 False\n"), done


@pytest.mark.parametrize("system", CONFINED[1::2])
def test_the_job_may_write_a_large_output_anew(tmp_path, system):
    write(tmp_path / "project", "train.py", "print(open('out/model.bin', 'w').write('new'))")
    write(tmp_path / "project", "out/model.bin", "old" * (2 << 20))
    rehearse(tmp_path / "project", "python train.py", "--keep", tmp_path / "kept", preexec_fn=system)
    assert (tmp_path / "kept" / "run-2.log").read_text().endswith("\n3\n")
    assert (tmp_path / "project" / "out" / "model.bin").stat().st_size == 6 << 20


@namespaces
def test_an_absolute_path_in_the_source_leads_to_the_copy(tmp_path):
    """The new folder lies beside the scratch folder, in a folder that also holds the project."""
    out = f"/tmp/{uuid.uuid4().hex}"
    write(tmp_path, "train.py", f"import os; os.mkdir({out!r}); print(open('{out}/a', 'w').write('new'))")
    rehearse(tmp_path, "python train.py", "--keep", "kept")
    assert (tmp_path / "kept" / "run-2.log").read_text().endswith("\n3\n")
    assert not os.path.exists(out)
