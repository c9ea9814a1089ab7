"""Gives each of the settings in cases.json to its real reader, and writes what came of it to results.json."""

import dataclasses
import json
import os
from pathlib import Path
from unittest import mock

import yaml
from accelerate import FullyShardedDataParallelPlugin
from accelerate.commands.launch import launch_command_parser
from transformers import TrainingArguments

from tests.ranks.devices import launcher_environment


def launcher(settings):
    config = {"compute_environment": "LOCAL_MACHINE", "distributed_type": "FSDP", "fsdp_config": settings}
    Path("launcher.yaml").write_text(yaml.safe_dump(config))
    os.environ.update(launcher_environment("launcher.yaml", "main.py", 2))
    return FullyShardedDataParallelPlugin()


def trainer(settings):
    arguments = TrainingArguments("out", fsdp=settings.pop("fsdp", True), fsdp_config=settings, report_to=[])
    return FullyShardedDataParallelPlugin(**arguments.fsdp_plugin_args)


def plugin(settings):
    return FullyShardedDataParallelPlugin(**settings)


def outcome(reader, settings):
    with mock.patch.dict(os.environ):
        try:
            made = globals()[reader](settings)
        except Exception as error:
            return {"error": repr(error)}
    return {name: getattr(value, "name", str(value)) for name, value in vars(made).items() if name != "param_init_fn"}


flags = launch_command_parser()._option_string_actions
results = {
    "outcomes": [outcome(*case) for case in json.loads(Path("cases.json").read_text())],
    "flags": [flag.removeprefix("--fsdp_") for flag in flags if flag.startswith("--fsdp_") and "-" not in flag[2:]],
    "keywords": [field.name for field in dataclasses.fields(FullyShardedDataParallelPlugin)],
}
Path("results.json").write_text(json.dumps(results))
