"""Cached, long-lived, parallel and single-file runs all give what a fresh run gives, after any edits."""

import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.engine.projects import FILES, TRAIN, check, checker, write

PROJECT = {
    **FILES,
    "kit/__init__.py": "from kit.saving import store\n",
    "kit/base.py": "import torch\nfrom kit import store\n\nRANK = torch.distributed.get_rank()\n\n\nclass Base:\n"
    "    def save(self):\n        store(self.model, 'a.pt')\n\n    def finish(self):\n        if RANK == 0:\n"
    "            self.save()\n",
    "tune.py": "from kit.base import Base\nfrom kit.building import build\n\n\nclass Tuner(Base):\n"
    "    def __init__(self):\n        self.model = build()\n\n\nTuner().finish()\n",
    "again.py": TRAIN.replace("last.pt", "again.pt"),
}
SWAPS = [
    ("== 0", ">= 0"),
    ("model.state_dict()", "model"),
    ("return FSDP(", "return ("),
    ("print(step)", "dist.barrier()"),
    ("log(0)\n    if", "if"),
    ("def store", "def keep"),
    ("torch.distributed.get_rank()", "0"),
    ("import store", "import log as store"),
    ("self.save()", "self.model = None"),
    ("type: FSDP", "type: MULTI_GPU"),
    ("fsdp_version", "fsdp_versoin"),
    ("(", "(("),
]
LINES = ["# a comment", "", "x = 1", "return", "dist.barrier()", "def new(): torch.save({}, 'new.pt')"]
names = st.sampled_from(sorted(PROJECT))
rows = st.integers(0, 20)
edits = st.one_of(
    st.tuples(st.just("swap"), st.sampled_from(SWAPS), st.integers(0, 5)),
    st.tuples(st.just("swap"), st.sampled_from(SWAPS), st.just(0)),
    st.tuples(st.just("insert"), names, rows, st.sampled_from(LINES)),
    st.tuples(st.just("cut"), names, rows),
    st.tuples(st.sampled_from(["delete", "restore"]), names),
    st.tuples(st.just("copy"), names, st.sampled_from(["kit.py", "kit/saving/__init__.py", "copy.py"])),
)


def apply(files, edit):
    match edit:
        case "swap", (old, new), choice:
            holders = [name for name in sorted(files) if old in files[name]]
            if holders:
                name = holders[choice % len(holders)]
                files[name] = files[name].replace(old, new, 1)
        case "insert" | "cut" as kind, name, row, *line if name in files:
            lines = files[name].split("\n")
            row %= len(lines)
            indent = lines[row].removesuffix(lines[row].lstrip())
            lines[row : row + (kind == "cut")] = [indent + text for text in line]
            files[name] = "\n".join(lines)
        case "delete", name:
            files.pop(name, None)
        case "restore", name:
            files[name] = PROJECT[name]
        case "copy", name, target:
            files[target] = PROJECT[name]


@settings(max_examples=20, deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(edits, min_size=3, max_size=6))
def test_every_kind_of_run_agrees_after_random_edits(edits):
    with tempfile.TemporaryDirectory() as folder:
        root, files = Path(folder), dict(PROJECT)
        write(root, files)
        editor = checker(root)
        assert check(root, cache=True, jobs=2) == editor.check([root])
        for edit in edits:
            apply(files, edit)
            for name in PROJECT.keys() - files.keys():
                (root / name).unlink(missing_ok=True)
            unsaved = editor.check([root], {str(root / name): text.encode() for name, text in files.items()})
            write(root, files)
            fresh = check(root)
            assert check(root, cache=True) == unsaved == fresh
        assert check(root, jobs=2) == fresh
        assert not any("fsdplint failed" in each.message for each in fresh.diagnostics)
        for file in fresh.files:
            wanted = [each for each in fresh.diagnostics if file in (each.file, *(note.file for note in each.related))]
            assert list(checker(root, cache=True).check([file]).diagnostics) == wanted
