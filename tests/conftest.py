"""`pytest --quick` leaves out the tests that need torch, start ranks or install packages."""

import pytest

from tests import s3

# Folders, files and tests, by the start of their pytest ids.
SLOW = (
    "tests/checkpoints/",
    "tests/packaging/",
    "tests/ranks/",
    "tests/rehearsal/",
    "tests/runtime/",
    "tests/watch/",
    "tests/cli/test_example.py::test_it_",
    "tests/cli/test_listings.py",
    "tests/fixing/test_audit.py",
    "tests/library/test_collectives.py",
    "tests/library/test_library.py::test_every_name_is_in_its_installed_library",
    "tests/proofs/test_proofs.py::test_the_",
    "tests/proofs/test_respelling.py",
    "tests/settings_rules/test_tables.py",
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the tests that need neither torch nor ranks")


def pytest_ignore_collect(collection_path, config):
    """Some of these files import torch, so they must not even be collected."""
    if config.getoption("quick") and collection_path.is_relative_to(config.rootpath):
        name = collection_path.relative_to(config.rootpath).as_posix()
        return f"{name}/".startswith(SLOW) or None
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid.startswith(SLOW)])
        items[:] = [item for item in items if not item.nodeid.startswith(SLOW)]


@pytest.fixture
def bucket(monkeypatch):
    """The URL of an empty bucket, on a server that this process and its children are set up for."""
    pytest.importorskip("s3fs")
    pytest.importorskip("moto")
    for name, value in s3.environment().items():
        monkeypatch.setenv(name, value)
    yield s3.new_bucket()
    s3.inject()
