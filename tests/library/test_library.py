import importlib
import importlib.util

import pytest

from fsdplint.engine.verdicts import load_effects
from fsdplint.interpreter import stdlib
from fsdplint.training.invocation import HANDLERS
from fsdplint_rules.effects import EFFECTS
from fsdplint_rules.library import ModelError, load_library

LIBRARY = load_library()
# Rows marked "instance" name what only an instance or a subclass has; "optional" ones, a library not installed here.
CHECKABLE = [
    name
    for name, row in LIBRARY.rows.items()
    if "*" not in name and row.versions != "instance" and importlib.util.find_spec(name.partition(".")[0])
]


def exists(name):
    found, path = None, ""
    for part in name.split("."):
        path = f"{path}.{part}".lstrip(".")
        try:
            found = getattr(found, part) if path != part and hasattr(found, part) else importlib.import_module(path)
        except ImportError:
            return False
    return True


def test_every_name_is_in_its_installed_library():
    assert len(CHECKABLE) > 300
    assert [name for name in CHECKABLE if not exists(name)] == []


def test_every_effect_has_a_meaning():
    load_effects()
    assert sorted([*HANDLERS, *stdlib.HANDLERS]) == sorted(EFFECTS)


@pytest.mark.parametrize(
    ("spelled", "usual"),
    [
        ("pytorch_lightning.Trainer", "lightning.pytorch.Trainer"),
        ("lightning_fabric.strategies.fsdp.FSDPStrategy", "lightning.fabric.strategies.FSDPStrategy"),
        ("torch.distributed._composable.fsdp.fully_shard", "torch.distributed.fsdp.fully_shard"),
    ],
)
def test_other_spellings_reach_the_same_row(spelled, usual):
    assert LIBRARY.canonical(spelled) == usual
    assert LIBRARY.row(usual)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"sync": {"effect": "collective"}}, "qualified name"),
        ({"my.sync": {"effect": "colective"}}, "colective"),
        ({"my.sync": {"effect": "collective", "ops": "x"}}, "ops"),
        ({"my.save": {"effect": "save", "args": {"what": 0}}}, "what"),
        ({"my.save": {"effect": "save", "args": {"path": "a b"}}}, "a b"),
        ({"my.wrap": {"effect": "wrap"}}, "wrapper"),
        ({"my.wrap": {"effect": "wrap", "wrapper": "zero"}}, "zero"),
    ],
)
def test_a_bad_row_is_named_with_its_fault(rows, cause):
    with pytest.raises(ModelError, match=cause):
        load_library(rows)
