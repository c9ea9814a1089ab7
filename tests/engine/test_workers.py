import os
import signal
import threading

import pytest

from fsdplint.engine.schedule import Schedule

FILES = [f"file{number}" for number in range(12)]


def work(file):
    if file == "fatal":
        os.kill(os.getpid(), signal.SIGKILL)
    return file.upper(), os.getpid()


def start():
    return work


def never_starts():
    os._exit(1)


@pytest.fixture(params=["alone", "beside a thread"])
def threads(request):
    """Beside a thread, workers are spawned and not forked."""
    over = threading.Event()
    thread = threading.Thread(target=over.wait if request.param != "alone" else int)
    thread.start()
    thread.join(0.05)
    yield
    over.set()
    thread.join()


def test_workers_share_the_files_and_report_progress(threads):
    steps = []
    results = Schedule(2, lambda *step: steps.append(step)).run(FILES, work, start, 1)
    assert {file: result[0] for file, result in results.items()} == {file: file.upper() for file in FILES}
    assert len({pid for _, pid in results.values()} - {os.getpid()}) == 2
    assert steps == [(done, 12) for done in range(1, 13)]


def test_a_dead_worker_costs_only_its_file():
    results = Schedule(2).run(["first", "fatal", *FILES], work, start, 1)
    assert [file for file, result in results.items() if result is None] == ["fatal"]
    assert len(results) == 14


@pytest.mark.parametrize("threads", ["beside a thread"], indirect=True)
def test_work_is_done_here_when_no_worker_starts(threads):
    results = Schedule(2).run(FILES, work, never_starts, 1)
    assert results == {file: (file.upper(), os.getpid()) for file in FILES}


def test_little_work_starts_no_process():
    assert {pid for _, pid in Schedule(None).run(FILES, work, start, 100).values()} == {os.getpid()}
