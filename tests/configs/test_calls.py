# ruff: noqa: E501
"""What the keywords of a call make of a launch."""

import pytest

from fsdplint_rules.facts import Layout, Option, Wrapper
from fsdplint_rules.places import Site
from tests.configs.project import ROOT, evidence, fsdp, place

SHARDED = {"a.yaml": fsdp(version=1, state_dict_type="SHARDED_STATE_DICT")}
OLD = {"requirements.txt": "transformers==4.57.1"}


def keywords(**values):
    site = Site(f"{ROOT}/train.py", 1)
    return [
        Option(key, key_site=site, children=tuple(keywords(**value)))
        if isinstance(value, dict)
        else Option(key, None if value is ... else value, value is not ..., site)
        for key, value in values.items()
    ]


def started(files):
    found = evidence(files)
    return found, next(iter(found.launches(f"{ROOT}/train.py")), None)


@pytest.mark.parametrize(
    ("files", "given", "wrapper", "layout"),
    [
        ({}, {"fsdp": True}, Wrapper.FSDP2, Layout.FULL),
        ({}, {"fsdp": True, "fsdp_config": {"fsdp_version": 1}}, Wrapper.FSDP1, Layout.FULL),
        ({}, {"fsdp_config": {"version": 2}}, None, None),
        ({}, {"fsdp": ...}, None, None),
        ({}, {"fsdp": True, "fsdp_config": {"xla": True}}, None, None),
        (SHARDED, {}, Wrapper.FSDP1, Layout.SHARDED),
        (SHARDED, {"fsdp": "full_shard"}, Wrapper.FSDP2, Layout.FULL),
        (SHARDED | OLD, {"fsdp": "full_shard"}, Wrapper.FSDP1, Layout.SHARDED),
        (OLD, {"fsdp": "no_shard"}, Wrapper.DDP, Layout.FULL),
        ({"f.json": '{"state_dict_type": "SHARDED_STATE_DICT"}'}, {"fsdp": True, "fsdp_config": "f.json"}, Wrapper.FSDP2, Layout.SHARDED),
        ({}, {"deepspeed": {"zero_optimization": {"stage": 3}}}, Wrapper.ZERO3, None),
        ({"run.sh": "torchrun train.py --fsdp 'full_shard auto_wrap'"}, {"fsdp": ...}, Wrapper.FSDP2, Layout.FULL),
    ],
)  # fmt: skip
def test_training_arguments(files, given, wrapper, layout):
    found, launch = started(files)
    result = found.trainer_launch(keywords(**given), launch)
    assert (result.wrapper, result.layout, result.assumption) == (wrapper, layout, None)


def test_a_config_out_of_view_leaves_the_defaults_unknown():
    result = evidence({}).trainer_launch(keywords(fsdp=True, fsdp_config="elsewhere.json"), None)
    assert result.assumption and result.layout is None


def test_a_recipe_acts_through_parsed_arguments():
    recipe = {"sft.yaml": "output_dir: out\nfsdp: full_shard\nfsdp_config: {version: 1}\n"}
    found, launch = started(recipe)
    assert launch.wrapper is None
    result = found.trainer_launch(launch.arguments, launch)
    assert (result.wrapper, result.assumption) == (Wrapper.FSDP1, "the script runs under sft.yaml")
    found, launch = started({**recipe, "run.sh": "torchrun train.py --config sft.yaml"})
    assert found.trainer_launch(launch.arguments, launch).assumption is None


def test_a_plugin_has_other_defaults_than_the_launcher():
    found, launch = started(SHARDED)
    alone, under = found.plugin_launch([], None), found.plugin_launch([], launch)
    assert (alone.wrapper, alone.use_orig_params, alone.layout) == (Wrapper.FSDP1, False, Layout.FULL)
    assert (under.wrapper, under.use_orig_params, under.layout) == (Wrapper.FSDP1, True, Layout.SHARDED)
    second = found.plugin_launch(keywords(fsdp_version=2, auto_wrap_policy="size_based_wrap"), None)
    assert (second.wrapper, second.layout, second.policy) == (Wrapper.FSDP2, Layout.SHARDED, "size")
    assert found.plugin_launch(keywords(use_orig_params=...), None).use_orig_params is None
    assert found.plugin_launch([], None, complete=False).use_orig_params is None


def test_deepspeed_configs():
    gathering = '{"zero_optimization": {\n"stage": 3,\n"stage3_gather_16bit_weights_on_model_save": true}}'
    found, launch = started({"ds/z3.json": gathering, "run.sh": "deepspeed train.py --deepspeed_config ds/z3.json"})
    for option, under in ((keywords(config="ds/z3.json")[0], None), (None, launch), (keywords(config=...)[0], launch)):
        result = found.deepspeed_launch(option, under)
        assert (result.wrapper, result.gathers_on_save, place(result.site)) == (Wrapper.ZERO3, True, ("ds/z3.json", 2))
    assert found.deepspeed_launch(keywords(config="missing.json")[0], None).wrapper is Wrapper.DEEPSPEED
    plugin = keywords(plugin={"zero_stage": 3})[0]
    assert found.deepspeed_launch(plugin, None).gathers_on_save is False
