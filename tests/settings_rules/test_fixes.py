# ruff: noqa: E501
import pytest

from tests.settings_rules.linting import fixed, summary

HEAD = "# Für 8 GPUs\ndistributed_type: FSDP  # keep\nfsdp_config:\n"
CLASSES = HEAD + "    auto_wrap_policy: TRANSFORMER_BASED_WRAP\n"
RECIPE = '{\n\t"output_dir": "out", "fsdp": true,\n\t"fsdp_config": {\n\t\t%s\n\t}\n}'
LAUNCH = "accelerate launch --use_fsdp \\\n    %s \\\n    train.py  # go\n"


@pytest.mark.parametrize(
    ("name", "before", "after", "safe"),
    [
        ("a.yaml", HEAD + "  'cpu_offload':   true # why\n", HEAD + "  'offload_params':   true # why\n", False),
        ("a.yaml", HEAD + "  state_dict_type: \"SHARDED\"  # é\n", HEAD + "  state_dict_type: SHARDED_STATE_DICT  # é\n", False),
        ("a.yaml", CLASSES + "    transformer_layer_cls_to_wrap: A, B\n", CLASSES + '    transformer_layer_cls_to_wrap: "A,B"\n', True),
        ("a.yaml", CLASSES + "    transformer_layer_cls_to_wrap:\n    - A\n    - B\n\nx: 1", CLASSES + '    transformer_layer_cls_to_wrap: "A,B"\n\nx: 1', True),
        ("a.yaml", HEAD + "  {auto_wrap_policy: SIZE_BASED_WRAP, min_num_params: 1e8}", HEAD + "  {auto_wrap_policy: SIZE_BASED_WRAP, min_num_params: 100000000}", True),
        ("a.yaml", HEAD + "  version: 2\n  reshard_after_forward: SHARD_GRAD_OP", HEAD + "  version: 2\n  reshard_after_forward: false", True),
        ("a.yaml", HEAD + "  fsdp_reshard_after_forward: false\n", HEAD + "  fsdp_sharding_strategy: SHARD_GRAD_OP\n", False),
        ("a.yaml", HEAD + "   fsdp_min_num_params: 9\n", HEAD + "   fsdp_auto_wrap_policy: SIZE_BASED_WRAP\n   fsdp_min_num_params: 9\n", False),
        ("a.yaml", HEAD + "  sync_module_states: no # old\n", HEAD + "  sync_module_states: true # old\n", True),
        ("a.json", RECIPE % '"cpu_offload": "false"', RECIPE % '"cpu_offload": false', False),
        ("a.json", RECIPE % '"min_num_params": 9', RECIPE % '"auto_wrap_policy": "SIZE_BASED_WRAP",\n\t\t"min_num_params": 9', False),
        ("run.sh", LAUNCH % "--fsdp_version 2 --fsdp_reshard_after_forward='FULL_SHARD'", LAUNCH % "--fsdp_version 2 --fsdp_reshard_after_forward='true'", True),
        ("run.sh", LAUNCH % "--fsdp_min_num_params 9", LAUNCH % "--fsdp_auto_wrap_policy SIZE_BASED_WRAP \\\n    --fsdp_min_num_params 9", False),
    ],
)  # fmt: skip
@pytest.mark.parametrize(("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_fix_changes_nothing_else(name, before, after, safe, line_end, encoding):
    before, after = (text.replace("\n", line_end).encode(encoding) for text in (before, after))
    assert fixed(name, before) == (after, safe)
    assert summary({name: after}) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", CLASSES + "    transformer_layer_cls_to_wrap:\n    - A  # the decoder\n    - B\n"),
        ("a.yaml", HEAD + "  sync_module_states: &off false\n  offload_params: *off\n"),
        ("run.sh", "KIND=SHARDED\n" + LAUNCH % "--fsdp_state_dict_type $KIND"),
    ],
)
def test_no_fix_where_it_would_lose_a_comment_or_reach_other_settings(name, text):
    assert fixed(name, text) is None
