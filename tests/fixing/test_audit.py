"""Each fix against the shapes that tempt it to break a program. A program that gets a fix must then run on real ranks.

The documents under `audit/` are read as `tests/rules/markdown.py` describes. The names of `tiny.py` are imported too,
and a line `Runs with: {...}` gives the options of `tests.ranks.run`.
"""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from fsdplint.fixing.apply import offered
from fsdplint_rules import catalogue
from tests import ranks
from tests.fixing.respelling import respelled, under_the_clock
from tests.proofs.catalogue import COMMON, proofs
from tests.rules.markdown import Project, examples, fix_kind

STYLES = ("keyword", "*", "**", "clock")
# By proof, the fix that it gets in each of those styles.
RESPELLED = {
    "async-save-race/never-awaited": "unsafe unsafe unsafe unsafe",
    "checkpoint-not-atomic/single-file": "unsafe no no unsafe",
    "collective-on-some-ranks/fabric-save": "safe safe safe no",
    "empty-optimizer-template/fsdp2": "unsafe no no no",
    "empty-state-used/accelerate-save-hook": "safe safe safe safe",
    "format-mismatch/whole-tensors-into-fsdp2": "unsafe no no no",
    "frozen-params-flattened/fsdp1": "safe unsafe no safe",
    "known-library-bug/cyclic-schedule-pickled": "safe safe safe safe",
    "latest-misjudged/text-sort": "unsafe unsafe unsafe unsafe",
    "load-not-applied/dcp-dict-in-the-call": "safe no no safe",
    "load-on-one-rank/before-fsdp1": "unsafe unsafe unsafe no",
    "local-grad-clip/fsdp1": "safe no no no",
    "mixed-lightning-packages/strategy": "safe safe safe safe",
    "model-shard-saved/accelerate-unwrapped": "safe no no no",
    "module-in-checkpoint/fsdp1-under-a-guard": "unsafe unsafe unsafe no",
    "optimizer-before-wrap/accelerate-flat-parameters": "safe no safe no",
    "optimizer-shard-saved/fabric": "safe safe safe safe",
    "per-rank-state-saved-once/rng": "unsafe unsafe unsafe unsafe",
    "prepare-pairing/fsdp2-apart": "safe no safe no",
    "ranks-share-one-path/every-rank-saves": "unsafe unsafe unsafe unsafe",
    "read-before-barrier/load-after-save": "safe safe safe safe",
    "restore-too-early/load-state-before-prepare": "safe safe safe safe",
    "resume-not-engaged/found-and-dropped": "unsafe unsafe unsafe unsafe",
    "resume-position-wrong/epoch-repeated": "unsafe unsafe unsafe unsafe",
    "save-writes-nothing/sharded-final-save": "unsafe unsafe unsafe unsafe",
    "scheduler-not-checkpointed/torch-save": "unsafe unsafe unsafe no",
    "scheduler-on-wrapped-optimizer/torch-save": "safe safe safe safe",
    "snapshot-out-of-date/taken-before-the-loop": "unsafe unsafe unsafe unsafe",
    "state-not-restored/optimizer": "unsafe unsafe unsafe no",
    "stateful-object-pickled/optimizer": "unsafe no no unsafe",
    "unloadable-value/namespace": "unsafe unsafe unsafe unsafe",
    "unusable-checkpoint-path/missing-folder": "safe no no safe",
    "wrap-policy-misused/called": "safe safe safe safe",
    "wrap-result-dropped/fabric": "safe no safe safe",
    "wrapped-module-in-hparams/wrap-policy": "unsafe unsafe no unsafe",
    "wrapped-twice/configure-model": "unsafe unsafe unsafe no",
    "wrapper-bypassed/save-pretrained": "unsafe no no no",
    "wrapper-prefix-mismatch/ddp": "unsafe unsafe unsafe unsafe",
}
_TINY = ("CPU", "build_model", "cpu_mesh", "full_weights", "train")


def _cases():
    for document in sorted(Path(__file__).with_name("audit").glob("*.md")):
        sections = re.split(r"^## ", document.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]
        for example, section in zip(examples(document), sections, strict=True):
            given = re.search(r"^Runs with: (.*)", section, re.MULTILINE)
            options = yaml.safe_load(given[1]) if given else {}
            files = {name: _with_tiny(text) if name.endswith(".py") else text for name, text in example.files.items()}
            code = "".join(files.values())
            shared = [
                each for each in COMMON.iterdir() if f"from {each.stem} " in code or each.name == options.get("config")
            ]
            files |= {each.name: each.read_text() for each in shared}
            yield pytest.param(replace(example, files=files), options, id=example.name)


def _with_tiny(code):
    names = [name for name in _TINY if re.search(rf"(?<![\w.]){name}\b", code) and f"def {name}(" not in code]
    imports = f"from tiny import {', '.join(names)}\n" * bool(names)
    return imports + "from torch.testing import assert_close\n" * ("assert_close" in code) + code


def _offers(project):
    found = offered(project.check, project.check())
    for each in found:
        assert fix_kind(each) != "unsafe" or "; " in each.repair.message, "it does not say what else changes"
    return found


def _fixed_and_run(project, **options):
    """The text of the changed files."""
    changes = project.fix().changes
    for change in changes:
        Path(change.file).write_bytes(change.after)
    text = "".join(change.after.decode() for change in changes)
    job = ranks.run(project.root, **options)
    assert job.ok, f"{text}\n{job}"
    return text


def _in_style(proof, style):
    files, rows = proof.bad(), {row for file, row in proof.marked() if file == "main.py"}
    code = files["main.py"]
    return files | {"main.py": under_the_clock(code, rows) if style == "clock" else respelled(code, style)}


@pytest.mark.parametrize(("example", "options"), list(_cases()))
def test_a_shape(example, options, tmp_path):
    project = Project(tmp_path, example.files)
    found = _offers(project)
    assert {project.key(each): fix_kind(each) for each in found} == example.markers(), [each.repair for each in found]
    if any(each.repair for each in found):
        text = _fixed_and_run(project, **options)
        lines = iter(line.split("  # ")[0].strip() for line in text.splitlines())
        assert all(wanted.strip() in lines for wanted in example.fixed), text


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", RESPELLED)
def test_another_spelling(name, style, tmp_path):
    proof = next(each for each in proofs() if str(each).removesuffix("/pinned") == name)
    project = Project(tmp_path, _in_style(proof, style))
    kinds = {fix_kind(each) for each in _offers(project) if each.name == proof.rule}
    assert kinds == {RESPELLED[name].split()[STYLES.index(style)]}
    if kinds - {"no"}:
        _fixed_and_run(project, ranks=proof.ranks, family=proof.family, config=proof.config, env={"PAUSE": 0})


def test_every_fix_of_code_is_respelled():
    rules = [rule for rule in catalogue.rules() if rule.fix != "none" and rule.code[4] not in "05"]
    assert {name.partition("/")[0] for name in RESPELLED} == {rule.name for rule in rules}
