# ruff: noqa: E501
import pytest

from tests.configs.project import fsdp, place
from tests.settings_rules.linting import findings, summary

CLASSES = "TRANSFORMER_BASED_WRAP"
AXOLOTL = "base_model: m\nmicro_batch_size: 1\n"
TRAINER = "output_dir: out\nfsdp: true\n"


@pytest.mark.parametrize(
    ("text", "code", "row", "severity"),
    [
        (fsdp(version=1, activation_checkpoint="true"), "FSDP501", 4, "error"),
        (fsdp(cpu_offload="true"), "FSDP501", 3, "error"),
        (fsdp(my_own_knob=3), "FSDP501", 3, "warning"),
        ("distributed_type: FSDP\nfsdp_version: 2\n", "FSDP501", 2, "error"),
        (TRAINER + "fsdp_config:\n  offload_params: true\n", "FSDP501", 4, "error"),
        (AXOLOTL + "fsdp_config:\n  sharding_strategy: HYBRID_SHARD\n", "FSDP501", 4, "warning"),
        (fsdp(sharding_strategy="ZERO3"), "FSDP502", 3, "error"),
        ("compute_environment: LOCAL_MACHINE\ndistributed_type: fsdp\nfsdp_config: {a: 1}", "FSDP502", 2, "error"),
        (fsdp(version=3), "FSDP502", 3, "error"),
        (fsdp(state_dict_type="LOCAL_STATE_DICT"), "FSDP502", 3, "warning"),
        (fsdp(version=2, reshard_after_forward=2), "FSDP502", 4, "error"),
        (fsdp(ignored_modules="'('"), "FSDP502", 3, "error"),
        ("output_dir: out\nfsdp: full_shard autowrap\n", "FSDP502", 2, "error"),
        (TRAINER + "fsdp_config: {auto_wrap_policy: no_wrap}\n", "FSDP502", 3, "error"),
        (AXOLOTL + "fsdp_config: {auto_wrap_policy: NO_WRAP}\n", "FSDP502", 3, "error"),
        (fsdp(version=2, sharding_strategy="HYBRID_SHARD"), "FSDP503", 4, "error"),
        (fsdp(version=2, state_dict_type="LOCAL_STATE_DICT"), "FSDP503", 4, "error"),
        (fsdp(min_num_params=100), "FSDP503", 3, "error"),
        ("distributed_type: MULTI_GPU\nfsdp_config: {fsdp_typo: 1}\n", "FSDP503", 2, "warning"),
        ("output_dir: out\nfsdp: hybrid_shard\n", "FSDP503", 2, "error"),
        (fsdp(version=2, sync_module_states="false"), "FSDP504", 4, "error"),
        (TRAINER + "save_only_model: true\nload_best_model_at_end: true\n", "FSDP504", 3, "error"),
        (TRAINER + "deepspeed: ds.json\nsave_strategy: epoch\n", "FSDP504", 3, "error"),
        (AXOLOTL + "optimizer: adamw_8bit\nfsdp_version: 2\nfsdp_config: {offload_params: true}\n", "FSDP504", 3, "error"),
        ("args:\n  _target_: transformers.TrainingArguments\n  fsdp: no_shard\n", "FSDP503", 3, "error"),
        ("_target_: accelerate.FullyShardedDataParallelPlugin\nstate_dict_type: whole\n", "FSDP502", 2, "error"),
    ],
)  # fmt: skip
def test_one_finding_at_the_key(text, code, row, severity):
    assert summary({"a.yaml": text}) == [(code, "a.yaml", row, severity)]


@pytest.mark.parametrize(
    "text",
    [
        "distributed_type: FSDP\nfsdp_config: {version: 2, offload_params: 'yes', state_dict_type: full_state_dict}",
        "distributed_type: MULTI_GPU\nfsdp_config: {}\ndeepspeed_config: {}\n",
        fsdp(backward_prefetch="BACKWARD_PRE", backward_prefetch_policy="BACKWARD_PRE"),
        fsdp(cpu_offload="false", limit_all_gathers="true", transformer_layer_cls_to_wrap="null"),
        fsdp(version=2, sharding_strategy="FULL_SHARD", use_orig_params="true", backward_prefetch_policy="BACKWARD_PRE"),
        fsdp(version=2, sharding_strategy="SHARD_GRAD_OP", reshard_after_forward="false"),
        fsdp(version=1, reshard_after_forward="FULL_SHARD", sharding_strategy=1),
        fsdp(auto_wrap_policy=CLASSES, min_num_params="1e8"),
        fsdp(auto_wrap_policy="SIZE_BASED_WRAP", min_num_params="100_000", transformer_layer_cls_to_wrap="[A]"),
        fsdp(sync_module_states="'false'"),
        fsdp(sync_module_states="false", cpu_ram_efficient_loading="false"),
        TRAINER + "gradient_checkpointing: true\nfsdp_config: {transformer_layer_cls_to_wrap: [A, B], use_orig_params: 1}",
        TRAINER + "save_only_model: true\nfsdp_config: {sync_module_states: false, cpu_ram_efficient_loading: true}",
        TRAINER + "fsdp_config: {xla: true, anything: 1}",
        "save_only_model: true\nload_best_model_at_end: true\n",
        "output_dir: out\nfsdp: {sharding_strategy: FULL_SHARD}\nfsdp_config: {precision: bf16}\n",
        AXOLOTL + "fsdp: [full_shard, auto_wrap]\nfsdp_config: {fsdp_limit_all_gathers: true, fsdp_sharding_strategy: FULL_SHARD}",
        AXOLOTL + "deepspeed: ds.json\nfsdp:\nfsdp_config:\n",
    ],
)  # fmt: skip
def test_harmless_lookalikes(text):
    assert summary({"a.yaml": text}) == []


@pytest.mark.parametrize(
    ("declared", "severity"),
    [("accelerate==0.25.0", None), ("accelerate<1", None), ("accelerate>=0.25", "warning"), ("", "warning"), ("accelerate>=1.2", "error")],
)  # fmt: skip
def test_a_key_that_was_renamed(declared, severity):
    found = findings({"a.yaml": fsdp(backward_prefetch_policy="BACKWARD_PRE"), "requirements.txt": declared})
    assert [finding.severity for finding in found] == ([severity] if severity else [])
    assert all(("accelerate 1.0 or later" in finding.message) == (severity == "warning") for finding in found)


def test_a_key_that_is_too_new():
    (finding,) = findings({"a.yaml": fsdp(version=2), "requirements.txt": "accelerate==1.5.2"})
    assert "only from accelerate 1.6" in finding.message
    assert not findings({"a.yaml": fsdp(version=1), "requirements.txt": "accelerate==1.5.2"})


def test_a_config_that_needs_a_new_release_needs_no_assumption():
    files = {"a.yaml": fsdp(version=2, reshard_after_forward="FULL_SHARD"), "requirements.txt": ""}
    assert summary(files) == [("FSDP503", "a.yaml", 4, "error")]


def test_the_trainer_changed_its_defaults():
    recipe = {"a.yaml": "output_dir: out\nfsdp: hybrid_shard auto_wrap\nfsdp_config: {min_num_params: 100}\n"}
    assert [row for _, _, row, _ in summary(recipe)] == [2, 3]
    assert summary(recipe | {"requirements.txt": "transformers==4.57.1"}) == []


def test_flags_can_mend_a_file_or_break_it():
    config = {"a.yaml": fsdp(transformer_layer_cls_to_wrap="Block")}
    run = "accelerate launch --config_file a.yaml \\\n  --fsdp_auto_wrap_policy {} train.py"
    assert summary(config | {"run.sh": run.format(CLASSES)}) == []
    assert summary(config | {"run.sh": run.format("$POLICY")}) == []
    assert summary(config | {"run.sh": run.format("TRANSFORMER")}) == [("FSDP502", "run.sh", 2, "error")]


def test_an_unknown_flag():
    (finding,) = findings({"run.sh": "accelerate launch --use_fsdp --fsdp_offload_param true train.py"})
    assert "unrecognized arguments" in finding.message and "`fsdp_offload_params`" in finding.message


def test_a_conflict_across_files():
    run = "accelerate launch --config_file a.yaml train.py \\\n --save_strategy no --gradient_checkpointing True"
    (finding,) = findings({"a.yaml": fsdp(activation_checkpointing="true"), "run.sh": run})
    assert (finding.code, place(finding.site), place(finding.related[0].site)) == (
        "FSDP504",
        ("run.sh", 2),
        ("a.yaml", 3),
    )


def test_a_scripts_own_flags_are_not_the_trainers():
    run = "accelerate launch --config_file a.yaml train.py --gradient_checkpointing --fsdp mine --output_dir out"
    assert summary({"a.yaml": fsdp(activation_checkpointing="true"), "run.sh": run}) == []


@pytest.mark.parametrize(("config", "where"), [("f.json", ("f.json", 2)), ("'{\"version\": 5}'", ("run.sh", 1))])
def test_the_json_that_a_flag_gives(config, where):
    run = f"torchrun train.py --output_dir out --fsdp full_shard --fsdp_config {config}"
    assert summary({"run.sh": run, "f.json": '{\n  "version": 5\n}'}) == [("FSDP502", *where, "error")]
