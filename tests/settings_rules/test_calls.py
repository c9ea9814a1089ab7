"""Settings given in Python, through the whole linter."""

import pytest

from fsdplint.engine import Checker
from fsdplint.fixing.apply import fix_all
from fsdplint.project.settings import Settings
from tests.configs.project import fsdp
from tests.settings_rules.linting import CURRENT

PROGRAM = """\
from accelerate import Accelerator, FullyShardedDataParallelPlugin
from transformers import Trainer, TrainingArguments

{}
"""


def project(folder, code, **files):
    for name, text in {**CURRENT, "train.py": PROGRAM.format(code), **files}.items():
        (folder / name).write_text(text)
    checker = Checker(Settings(str(folder)), cache=False, jobs=1)
    return lambda overlay: checker.check([folder], overlay).diagnostics


def places(diagnostics):
    return [(found.code, found.file.rpartition("/")[2], found.span.row, found.severity) for found in diagnostics]


@pytest.mark.parametrize(
    ("code", "before", "after"),
    [
        ("FSDP501", '"offload_params": True', '"cpu_offload": True'),
        ("FSDP502", '"cpu_offload": "false"', '"cpu_offload": False'),
        ("FSDP503", '"reshard_after_forward": "FULL_SHARD"', '"reshard_after_forward": True'),
        ("FSDP503", '"min_num_params": 9', '"min_num_params": 9, "auto_wrap_policy": "SIZE_BASED_WRAP"'),
    ],
)
def test_an_inline_config(tmp_path, code, before, after):
    text = 'config = {%s}  # why\nTrainer(args=TrainingArguments("out", fsdp=True, fsdp_config=config)).train()'
    check = project(tmp_path, text % before)
    assert places(check({})) == [(code, "train.py", 4, "error")]
    fixed = fix_all(check, unsafe=True)
    assert (list(fixed.overlay.values()), fixed.remaining) == ([PROGRAM.format(text % after).encode()], ())


def test_a_key_of_a_dict_call_is_never_renamed_to_a_string(tmp_path):
    check = project(tmp_path, "TrainingArguments(fsdp=True, fsdp_config=dict(offload_params=True))")
    assert places(check({})) == [("FSDP501", "train.py", 4, "error")]
    assert all(b"dict(cpu_offload=True)" in data for data in fix_all(check, unsafe=True).overlay.values())


def test_a_json_config(tmp_path):
    config = {"fsdp.json": '{\n  "state_dict_type": "SHARDED"\n}'}
    check = project(tmp_path, 'TrainingArguments(fsdp=True, fsdp_config="fsdp.json")', **config)
    assert places(check({})) == [("FSDP502", "fsdp.json", 2, "error")]


def test_a_plugin(tmp_path):
    code = "Accelerator(fsdp_plugin=FullyShardedDataParallelPlugin(\nfsdp_version=2,\nforward_prefetch=False))"
    assert places(project(tmp_path, code)({})) == [("FSDP503", "train.py", 6, "error")]


def test_a_conflict_with_the_launcher(tmp_path):
    code = "Trainer(args=TrainingArguments(gradient_checkpointing=True)).train()"
    check = project(tmp_path, code, **{"a.yaml": fsdp(activation_checkpointing="true")})
    assert places(check({})) == [("FSDP504", "train.py", 4, "error")]
    assert b"gradient_checkpointing=False" in fix_all(check, unsafe=True).changes[0].after
    (tmp_path / "ddp.yaml").write_text("distributed_type: MULTI_GPU")
    assert places(check({})) == [("FSDP504", "train.py", 4, "warning")]
    assert not fix_all(check).changes


@pytest.mark.parametrize(
    "code",
    [
        "TrainingArguments(gradient_checkpointing=True, save_only_model=True, load_best_model_at_end=True)",
        "def f(kind, **more):\n    return TrainingArguments(fsdp=True, fsdp_config={'state_dict_type': kind, **more})",
        "def make(**more):\n    return TrainingArguments(fsdp_config={'version': 1}, **more)",
        "def make(config):\n    return TrainingArguments(fsdp='hybrid_shard', fsdp_config=config)",
        "config = {'min_num_params': 9}\nconfig['auto_wrap_policy'] = 'SIZE_BASED_WRAP'\n"
        "TrainingArguments(fsdp=True, fsdp_config=config)",
        "from transformers.trainer_utils import FSDPOption\nTrainingArguments(fsdp=[FSDPOption.FULL_SHARD])",
        "from elsewhere import WRAP\nTrainingArguments(fsdp=True, fsdp_config={'auto_wrap_policy': WRAP})",
        "FullyShardedDataParallelPlugin(fsdp_version=2, auto_wrap_policy=lambda module: True, use_orig_params=True)",
    ],
)
def test_harmless_lookalikes(tmp_path, code):
    assert places(project(tmp_path, code)({})) == []
