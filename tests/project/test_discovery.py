import os
import subprocess

import pytest

from fsdplint.project.discovery import discover, kind, nested_roots
from fsdplint.project.roots import find_root
from fsdplint.project.settings import load_settings


def found(root, *extra):
    return [os.path.relpath(file, root) for file in discover(load_settings(root), extra)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.py", "python"),
        ("a.ipynb", "notebook"),
        ("conf/a.yml", "config"),
        ("job.sbatch", "script"),
        ("Makefile", "script"),
        ("requirements-dev.txt", "versions"),
        ("requirements/base.txt", "versions"),
        ("uv.lock", "versions"),
        ("notes.txt", None),
        ("model.pt", None),
        ("LICENSE", None),
    ],
)
def test_kind(name, expected):
    assert kind(os.path.join("/project", name)) == expected


def test_copies_of_code_are_left_out(tree):
    copies = [
        "env/pyvenv.cfg",
        "env/lib/a.py",
        "build/lib/pkg/a.py",
        "wandb/run-20240101_120000-abc/files/a.py",
        ".ipynb_checkpoints/a.ipynb",
        "._a.py",
    ]
    root = tree(dict.fromkeys(["a.py", "build/steps.py", "env.py", *copies], ""))
    assert found(root) == ["a.py", "build/steps.py", "env.py"]


@pytest.mark.parametrize(
    "patterns",
    [
        "out/\n",
        "/out\n",
        "*.py\n!keep.py\n",
        "out/*\n!out/keep.py\n",
        "out/\n!out/keep.py\n",
        "*\n!*/\n!keep.py\n",
        "**/deep/\n",
        "src/**\n!src/out/\n!src/out/*.py\n",
        "out\n!src/out\n",
        "out\n!src/out/\n",
        "*.py\n!out/\n",
        "*.py\n!out\n",
        "out/**/\n",
        "[ak]*.py\r\n# comment\r\n",
        "\ufeffa.py\n",
        "a.py  \n\\#b.py\n[\n",
    ],
)
def test_gitignore_agrees_with_git(tree, patterns):
    names = ["a.py", "#b.py", "keep.py", "out/a.py", "out/keep.py", "out/deep/a.py", "src/a.py", "src/out/a.py"]
    root = tree({**dict.fromkeys(names, ""), ".gitignore": patterns})
    subprocess.run(["git", "init", "-q"], check=True)
    listed = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard", "*.py"], text=True)
    assert found(root) == sorted(listed.split())


def test_the_nearest_gitignore_decides(tree):
    root = tree({".gitignore": "gen_*.py", "gen_a.py": "", "sub/.gitignore": "!gen_b.py", "sub/gen_b.py": ""})
    assert found(root) == ["sub/gen_b.py"]


def test_a_named_file_outweighs_gitignore_but_not_exclude(tree):
    root = tree({".gitignore": "a.py", ".fsdplint.yaml": "exclude: [old]", "a.py": "", "old/b.py": ""})
    assert found(root) == [".fsdplint.yaml"]
    assert found(root, "a.py", "old/b.py", "old") == [".fsdplint.yaml", "a.py"]


def test_gitignore_can_be_turned_off(tree):
    root = tree({".gitignore": "a.py", ".fsdplint.yaml": "respect-gitignore: false", "a.py": ""})
    assert "a.py" in found(root)


def test_loops_and_pipes_do_not_block(tree):
    root = tree({"a.py": ""})
    (root / "loop").symlink_to(root)
    (root / "broken.py").symlink_to("gone.py")
    os.mkfifo(root / "pipe.py")
    assert found(root) == ["a.py", "broken.py"]
    assert found(root, "pipe.py") == ["a.py", "broken.py"]


def test_a_folder_with_settings_is_another_project(tree):
    root = tree({"a.py": "", "ours/.fsdplint.yaml": "", "ours/b.py": "", "plain/pyproject.toml": "", "plain/c.py": ""})
    assert found(root) == ["a.py", "plain/c.py", "plain/pyproject.toml"]
    assert nested_roots(load_settings(root)) == [str(root / "ours")]
    assert find_root("ours/b.py") == str(root / "ours")
    assert find_root("plain/c.py") == str(root)


def test_the_root_is_the_same_from_a_subfolder(tree, monkeypatch):
    root = tree({"src/pkg/__init__.py": "", "src/pkg/a.py": "", "src/requirements.txt": ""})
    monkeypatch.chdir(root / "src/pkg")
    assert find_root("a.py") == find_root(".") == str(root)


def test_with_no_marker_the_root_is_where_the_package_is_imported_from(tmp_path, monkeypatch):
    (tmp_path / "code/pkg/sub").mkdir(parents=True)
    for name in ("pkg/__init__.py", "pkg/sub/__init__.py"):
        (tmp_path / "code" / name).touch()
    monkeypatch.chdir("/")
    assert find_root(str(tmp_path / "code/pkg/sub")) == str(tmp_path / "code")


def test_a_loose_script_does_not_bring_in_the_whole_home_folder(tree, monkeypatch):
    root = tree(dict.fromkeys(["a.py", "b.py", "pkg/__init__.py", "Downloads/c.py"], ""))
    monkeypatch.setenv("HOME", str(root))
    assert found(root, "a.py") == ["a.py", "b.py", "pkg/__init__.py"]
    assert "Downloads/c.py" in found(root, ".")
