import shutil
from pathlib import Path

import pytest

from tests.ranks import run

PROGRAMS = Path(__file__).parent / "programs"


def _written_by(script, factory, **options):
    folder = factory.mktemp(Path(script).stem)
    job = run(folder, PROGRAMS / script, **options)
    assert job.ok, job.output
    return folder


@pytest.fixture(scope="session")
def native(tmp_path_factory):
    """What two real ranks write with torch alone."""
    return _written_by("native.py", tmp_path_factory)


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    return _written_by("guarded.py", tmp_path_factory)


@pytest.fixture(scope="session")
def lightning(tmp_path_factory):
    return _written_by("lightning_saves.py", tmp_path_factory, family="lightning")


@pytest.fixture
def copy(tmp_path):
    """Copies a checkpoint, so that a test may damage it."""

    def make(path):
        return Path((shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / path.name))

    return make
