import pytest
from packaging.specifiers import SpecifierSet

from tests.configs.project import ROOT, evidence

LOCK = '[[package]]\nname = "torch"\nversion = "2.1.0+cpu"\n\n[[package]]\nname = "tqdm"\nversion = "4.0"\n'


@pytest.mark.parametrize(
    ("name", "text", "allowed"),
    [
        ("uv.lock", LOCK, "==2.1.0"),
        ("poetry.lock", LOCK.replace("\n", "\r\n"), "==2.1.0"),
        ("uv.lock", LOCK + LOCK.replace("2.1.0", "2.3.1"), ">=2.1.0,<=2.3.1"),
        ("Pipfile.lock", '{"default": {"torch": {"version": "==2.1.0"}}}', "==2.1.0"),
        ("requirements.txt", "--index-url x\nTorch[opt] >= 2.0, <2.2 ; os_name == 'posix'  # why", ">=2.0,<2.2"),
        ("requirements.txt", "torch==2.1.0 \\\n    --hash=sha256:00\n", "==2.1.0"),
        ("requirements.txt", "torch==2.1.0\r\n".encode("utf-16"), "==2.1.0"),
        ("requirements/base.txt", b"\xef\xbb\xbftorch~=2.1.0", "~=2.1.0"),
        ("pyproject.toml", '[project]\ndependencies = ["torch (>=2.1)"]', ">=2.1"),
        ("pyproject.toml", '[project.optional-dependencies]\ntrain = ["torch<2"]', "<2"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "^2.1"', ">=2.1,<3"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "^0.4.1"', ">=0.4.1,<0.5"),
        ("pyproject.toml", '[tool.poetry.group.ml.dependencies]\ntorch = {version = "~2.1.1"}', ">=2.1.1,<2.2"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "2.1.0"', "==2.1.0"),
        ("setup.cfg", "[options]\ninstall_requires =\n    torch>=2.1\n", ">=2.1"),
        ("environment.yml", "dependencies:\n  - pytorch::pytorch=2.0.1=py3.9_0\n", "==2.0.1"),
        ("envs/gpu.yaml", "name: x\ndependencies:\n  - pytorch=2.1\n", "==2.1.*"),
        ("environment.yml", "dependencies:\n  - pytorch>=2.1\n", ">=2.1"),
        ("environment.yml", "dependencies:\n  - pip\n  - pip:\n      - torch==2.1.0\n", "==2.1.0"),
    ],
)
def test_each_format(name, text, allowed):
    assert evidence({name: text}).versions["torch"] == SpecifierSet(allowed)


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"requirements.txt": "torch\n# torch==1.0\ntorch @ file:///wheels/torch.whl\ntorchvision==0.1\n"},
        {"requirements.txt": "-r requirements.txt\ntorch==nightly\n"},
        {"pyproject.toml": "[project"},
        {"pyproject.toml": 'project = 3\n[tool.poetry.dependencies]\ntorch = "*"'},
        {"setup.cfg": "install_requires = torch==1"},
        {"Chart.yaml": "dependencies:\n  - name: torch\n    version: 1.0\n"},
        {"docs/requirements.txt": "torch==1.13", "docs/conf.py": ""},
    ],
)
def test_what_declares_nothing(files):
    assert "torch" not in evidence(files).versions


def test_settings_then_lock_then_pins():
    files = {"uv.lock": LOCK, "requirements.txt": "torch==2.0.0\npytorch_lightning==2.0.9\n"}
    assert evidence(files).versions["torch"] == "==2.1.0"
    assert evidence(files).versions["lightning"] == "==2.0.9"
    stated = evidence(files, target_versions={"lightning-fabric": "2.5"}).versions
    assert (stated["lightning"], stated["torch"]) == ("==2.5", "==2.1.0")


def test_a_pin_narrows_only_a_range_that_allows_it():
    declared = {"pyproject.toml": '[project]\ndependencies = ["torch>=2.1"]'}
    assert evidence({**declared, "requirements-ci.txt": "torch==2.2.0"}).versions["torch"] == "==2.2.0"
    assert evidence({**declared, "requirements-old.txt": "torch==1.13.0"}).versions["torch"] == ">=2.1"


def test_each_project_of_a_repository_has_its_own_versions():
    found = evidence(
        {
            "requirements.txt": "torch==2.5.0\naccelerate==1.0.0",
            "old/requirements.txt": "-r ../constraints/old.txt",
            "constraints/old.txt": "torch==1.13.1",
            "old/src/train.py": "",
        }
    )
    old = found.versions_for(f"{ROOT}/old/src/train.py")
    assert (old["torch"], old["accelerate"], found.versions["torch"]) == ("==1.13.1", "==1.0.0", "==2.5.0")
