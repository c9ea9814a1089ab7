import shutil
from pathlib import Path

import pytest
import yaml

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


@pytest.fixture(scope="session", params=["SHARDED_STATE_DICT", "FULL_STATE_DICT"])
def trainer(request, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "accelerate.yaml"
    fsdp = {
        "fsdp_version": 2,
        "fsdp_auto_wrap_policy": "TRANSFORMER_BASED_WRAP",
        "fsdp_state_dict_type": request.param,
        "fsdp_reshard_after_forward": True,
        "fsdp_cpu_ram_efficient_loading": False,
    }
    launch = {"compute_environment": "LOCAL_MACHINE", "distributed_type": "FSDP", "num_processes": 2}
    config.write_text(yaml.safe_dump({**launch, "mixed_precision": "no", "fsdp_config": fsdp}))
    return _written_by("trainer_saves.py", tmp_path_factory, family="accelerate", config=config)


@pytest.fixture(scope="session")
def worlds(tmp_path_factory):
    """One state, as two ranks and as four write it."""
    return {ranks: _written_by("one_state.py", tmp_path_factory, ranks=ranks) for ranks in (2, 4)}


@pytest.fixture(scope="session")
def resumed(tmp_path_factory):
    """Trainer's and Accelerate's checkpoints with files taken away, and what became of a real resume from each."""
    return _written_by("hugging_face_resumes.py", tmp_path_factory, family="accelerate")


@pytest.fixture(scope="session")
def lightning_resumed(tmp_path_factory):
    return _written_by("lightning_resumes.py", tmp_path_factory, family="lightning")


@pytest.fixture
def copy(tmp_path):
    """Copies a checkpoint, so that a test may damage it."""

    def make(path):
        return Path((shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / path.name))

    return make
