# ruff: noqa: E501
import pytest

from fsdplint.configs.shell import commands
from fsdplint_rules.facts import Layout, Wrapper
from tests.configs.project import fsdp, launches, place

DDP = "distributed_type: MULTI_GPU\nnum_processes: 8\nfsdp_config:\n  fsdp_version: 2\n"
BOTH = {"configs/fsdp.yaml": fsdp(version=2), "configs/ddp.yaml": DDP}
ZERO3 = '{\n\t"zero_optimization": {"stage": 3}  // DeepSpeed reads Hjson\n}'


def verdicts(files, script="train.py", **settings):
    return [(launch.wrapper, launch.assumption is not None) for launch in launches(files, script, **settings)]


def test_nothing_is_known_without_configs():
    assert launches({"params.yaml": "fsdp_config:\n  version: 2\n", "run.sh": "echo torchrun train.py"}) == ()


def test_the_launchers_defaults_are_filled_in():
    (one,) = launches({"a.yaml": fsdp(offload_params="true")})
    assert (one.wrapper, one.layout, one.policy) == (Wrapper.FSDP1, Layout.FULL, "none")
    assert (one.use_orig_params, one.ram_efficient, one.assumption) == (True, True, None)
    (two,) = launches({"a.yaml": fsdp(version=2, transformer_layer_cls_to_wrap="A,b.B")})
    assert (two.wrapper, two.layout, two.layer_classes) == (Wrapper.FSDP2, Layout.SHARDED, ("A", "B"))
    assert (place(two.site), place(two.layout_site)) == (("a.yaml", 1), ("a.yaml", 3))


@pytest.mark.parametrize(
    ("config", "wrapper"),
    [
        (DDP, Wrapper.DDP),
        ("distributed_type: NO", Wrapper.NONE),
        (fsdp(sharding_strategy=3), Wrapper.DDP),
        (fsdp(version=2, sharding_strategy="NO_SHARD"), Wrapper.FSDP2),
        ("distributed_type: DEEPSPEED\ndeepspeed_config: {zero_stage: 2}", Wrapper.DEEPSPEED),
        ("distributed_type: DEEPSPEED\ndeepspeed_config: {zero_stage: 3}", Wrapper.ZERO3),
    ],
)
def test_backends(config, wrapper):
    assert verdicts({"a.yaml": config}) == [(wrapper, False)]


def test_a_deepspeed_file_that_the_launcher_names():
    config = "distributed_type: DEEPSPEED\ndeepspeed_config: {deepspeed_config_file: ds/zero3.json}"
    (launch,) = launches({"a.yaml": config, "ds/zero3.json": ZERO3})
    assert (launch.wrapper, launch.gathers_on_save, launch.assumption) == (Wrapper.ZERO3, False, None)


def test_configs_that_disagree_are_assumptions():
    assert verdicts(BOTH) == [(Wrapper.FSDP2, True), (Wrapper.DDP, True)]
    assert "configs/fsdp.yaml" in launches(BOTH)[0].assumption
    assert verdicts({"a.yaml": fsdp(version=2), "b.yaml": fsdp(version=2, offload_params=1)}) == [
        (Wrapper.FSDP2, False)
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("run.sh", "accelerate launch --config_file configs/fsdp.yaml train.py --lr 1"),
        ("run.sh", "#!/bin/sh\r\naccelerate launch \\\r\n  --config-file=./configs/fsdp.yaml \\\r\n  train.py\r\n"),
        ("run.sh", "# accelerate launch --config_file configs/ddp.yaml train.py\nC=fsdp\n$L accelerate launch --config_file \"configs/$C.yaml\" train.py"),
        ("scripts/run.sh", 'cd "$(dirname "$0")/.."\nuv run accelerate launch --config_file ${1:-configs/fsdp.yaml} -m train > log 2>&1 &'),
        ("scripts/run.sh", "python -m accelerate.commands.launch --config_file $ROOT/configs/fsdp.yaml $EXTRA /cluster/me/train.py"),
        ("run.sh", 'A=(\n  --config_file configs/fsdp.yaml  # sharded\n)\nA+=(--quiet)\naccelerate launch "${A[@]}" train.py | tee log'),
        ("run.sh", "cd configs && accelerate launch --config_file fsdp.yaml ../train.py"),
        ("run.sh", "cat <<EOF\ndon't accelerate launch --multi_gpu train.py\nEOF\naccelerate launch --use_fsdp --fsdp_version 2 train.py"),
        ("run.sh", "accelerate launch --config_file configs/ddp.yaml --use_fsdp train.py"),
        ("run.sh", "export ACCELERATE_USE_FSDP=true\nFSDP_VERSION=2 torchrun --nproc_per_node 8 train.py"),
        ("job.sbatch", '#SBATCH -N 2\nexport L="accelerate launch \\\n --config_file configs/fsdp.yaml \\\n --machine_rank \\$SLURM_PROCID"\nCMD="$L train.py"\nsrun bash -c "$CMD"'),
        ("run.sh", 'sbatch --wrap="accelerate launch --config_file configs/fsdp.yaml train.py"'),
        ("Makefile", "CONFIG ?= configs/fsdp.yaml\nRUN := accelerate launch \\\n  --config_file $(CONFIG)\ntrain:\n\t@$(RUN) train.py\n"),
    ],
)  # fmt: skip
def test_a_tied_script_is_judged_under_its_config(name, text):
    assert verdicts({**BOTH, name: text.encode()}) == [(Wrapper.FSDP2, False)]


@pytest.mark.parametrize(
    "text",
    [
        "accelerate launch train.py",
        "accelerate launch --config_file $1 train.py",
        "for c in fsdp ddp; do accelerate launch --config_file configs/$c.yaml train.py; done",
        "if [ $1 ]; then C=configs/ddp.yaml; else C=configs/fsdp.yaml; fi\naccelerate launch --config_file $C train.py",
    ],
)
def test_a_command_that_leaves_the_config_open(text):
    assert verdicts({**BOTH, "run.sh": text}) == [(Wrapper.FSDP2, True), (Wrapper.DDP, True)]


def test_other_scripts_configs_are_weak_evidence():
    run = "accelerate launch --config_file a.yaml train.py\npython convert.py\ntorchrun --nproc-per-node=4 ddp.py"
    files = {"a.yaml": fsdp(version=1), "run.sh": run, "convert.py": "", "ddp.py": "", "other.py": ""}
    assert verdicts(files, "other.py") == [(Wrapper.FSDP1, True)]
    assert [(one.wrapper, one.distributed) for one in launches(files, "convert.py")] == [(None, False)]
    assert [(one.wrapper, one.distributed, one.world_size) for one in launches(files, "ddp.py")] == [(None, True, 4)]


def test_a_config_that_is_not_in_the_project_hides_the_others():
    assert verdicts({**BOTH, "run.sh": "accelerate launch --config_file ~/mine.yaml train.py"}) == [(None, False)]


def test_each_folder_keeps_its_own_config():
    files = {"a/train.py": "", "a/c.yaml": fsdp(version=1), "b/train.py": "", "b/c.yaml": DDP}
    assert verdicts(files, "a/train.py") == [(Wrapper.FSDP1, False)]
    assert verdicts(files, "b/train.py") == [(Wrapper.DDP, False)]


def test_another_folders_config_is_an_assumption():
    files = {"a/train.py": "", "a/conf/c.yaml": fsdp(version=1), "b/train.py": ""}
    assert verdicts(files, "b/train.py") == [(Wrapper.FSDP1, True)]
    assert verdicts({"src/train.py": "", "conf/c.yaml": fsdp(version=1)}, "src/train.py") == [(Wrapper.FSDP1, False)]


def test_flags_override_the_file():
    run = "accelerate launch --config_file a.yaml \\\n --fsdp_use_orig_params false --num_processes 4 train.py"
    (launch,) = launches({"a.yaml": "distributed_type: FSDP\nfsdp_config: {use_orig_params: true}", "run.sh": run})
    assert (launch.use_orig_params, place(launch.use_orig_params_site), launch.world_size) == (False, ("run.sh", 2), 4)


@pytest.mark.parametrize(
    ("command", "size"),
    [
        ("torchrun --nproc_per_node 1 train.py", 1),
        ("torchrun --standalone --nnodes=2 --nproc-per-node=4 train.py", 8),
        ("torchrun --nnodes $N --nproc_per_node 1 train.py", None),
        ("deepspeed --num_gpus 2 train.py", 2),
        ("srun python -u train.py", None),
    ],
)
def test_world_size(command, size):
    (launch,) = launches({"run.sh": command})
    assert (launch.world_size, launch.distributed) == (size, size != 1)


def test_the_sharding_setting_is_final():
    assert verdicts({}, sharding="fsdp1") == [(Wrapper.FSDP1, False)]
    assert verdicts(BOTH, sharding="fsdp1") == [(Wrapper.FSDP1, False)]
    (launch,) = launches(BOTH, sharding="fsdp2")
    assert (launch.layout, launch.assumption, launch.via) == (Layout.SHARDED, None, "setting")


CLI = """
    model: {class_path: lit.Model}
    trainer:
      devices: 4
      strategy:
        class_path: lightning.pytorch.strategies.FSDPStrategy
        init_args: {state_dict_type: sharded, auto_wrap_policy: [lit.Block]}
"""
HYDRA = {
    "configs/train.yaml": "defaults:\n  - _self_\n  - model: lit\n  - trainer: default\n",
    "configs/model/lit.yaml": "_target_: lit.Model\n",
    "configs/trainer/default.yaml": "_target_: lightning.pytorch.trainer.Trainer\ndevices: 1\n",
    "configs/trainer/fsdp.yaml": "defaults:\n  - default\ndevices: 4\nstrategy: fsdp\n",
}


def test_lightning_cli():
    (launch,) = launches({"fit.yaml": CLI})
    assert (launch.via, launch.wrapper, launch.layout) == ("lightning", Wrapper.FSDP1, Layout.SHARDED)
    assert (launch.policy, launch.world_size, launch.model.children[0].value) == ("custom", 4, "lit.Model")
    tied = {"fit.yaml": CLI, "run.sh": "python train.py fit --config fit.yaml --trainer.strategy ddp"}
    assert verdicts(tied) == [(Wrapper.DDP, False)]


def test_hydra_groups():
    sharded, single = launches(HYDRA)
    assert (sharded.wrapper, place(sharded.site)) == (Wrapper.FSDP1, ("configs/trainer/fsdp.yaml", 4))
    assert sharded.assumption and sharded.model.children[0].value == "lit.Model"
    assert (single.wrapper, single.distributed) == (None, False)
    assert verdicts({**HYDRA, "run.sh": "python train.py trainer=fsdp"}) == [(Wrapper.FSDP1, False)]
    assert verdicts({**HYDRA, "run.sh": "python train.py +trainer.strategy=ddp"}) == [(Wrapper.DDP, False)]


def test_hydra_fabric_saves_shards_by_default():
    config = "fabric:\n  _target_: lightning.Fabric\n  strategy: {_target_: lightning.fabric.strategies.FSDPStrategy}"
    (launch,) = launches({"config.yaml": config})
    assert (launch.wrapper, launch.layout) == (Wrapper.FSDP1, Layout.SHARDED)


def test_an_item_of_an_array_keeps_its_spaces():
    (command,) = commands('A=(--fsdp "full_shard auto_wrap")\nA+=(-q)\nrun "${A[@]}" ${A[@]}')
    quoted, bare = ["--fsdp", "full_shard auto_wrap", "-q"], ["--fsdp", "full_shard", "auto_wrap", "-q"]
    assert [word.text for word in command.words] == ["run", *quoted, *bare]
