"""Configs that build a Lightning Trainer or a Fabric: those of LightningCLI, and Hydra's `_target_` nodes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from fsdplint.configs import hydra
from fsdplint.configs.commands import Start
from fsdplint.configs.files import Files
from fsdplint.configs.launch import Launch
from fsdplint.configs.options import child, constant, count, mapping, mappings, merged, named, nested, site_of, text_of
from fsdplint_rules.facts import Layout, Option, Wrapper

_BUILDER = re.compile(r"(pytorch_)?lightning(_fabric)?\.([\w.]+\.)?(Trainer|Fabric)")
_BUILDER_IN_TEXT = re.compile(rf"_target_\W+{_BUILDER.pattern}")
_STRATEGIES = (
    (r"fsdp(_native)?(_full_shard_offload|_cpu_offload)?|FSDPStrategy|DDPFullyShardedNativeStrategy", Wrapper.FSDP1),
    (r"ModelParallelStrategy", Wrapper.FSDP2),
    (r"deepspeed_stage_3\w*", Wrapper.ZERO3),
    (r"deepspeed\w*|DeepSpeedStrategy", Wrapper.DEEPSPEED),
    (r"ddp(_spawn|_fork|_notebook)?(_find_unused_parameters_\w+)?|DDPStrategy", Wrapper.DDP),
)
_MODELS = ("model", "module", "lightning_module", "lit_module", "task")


def of_strategy(strategy: Option | None) -> Launch:
    """A strategy given by its short name, or as a class with its arguments."""
    name = (hydra.target(strategy) or text_of(strategy)).rpartition(".")[2]
    wrapper = next((wrapper for pattern, wrapper in _STRATEGIES if re.fullmatch(pattern, name)), None)
    launch = Launch(wrapper, site_of(strategy), distributed=wrapper is not None, via="lightning")
    arguments = hydra.arguments(strategy)
    if wrapper is Wrapper.DEEPSPEED and count(named(arguments, "stage")) == 3:
        return replace(launch, wrapper=Wrapper.ZERO3)
    if wrapper is Wrapper.FSDP2:
        sharded = named(arguments, "save_distributed_checkpoint")
        layout = {True: Layout.SHARDED, False: Layout.FULL}.get(bool(sharded.value)) if sharded else Layout.SHARDED
        return replace(launch, layout=layout if not sharded or sharded.known else None, layout_site=site_of(sharded))
    return _with_fsdp(launch, arguments) if wrapper is Wrapper.FSDP1 else launch


def _with_fsdp(launch: Launch, arguments: tuple[Option, ...]) -> Launch:
    """The layout stays unknown unless it is written: the Trainer's default is full, and Fabric's sharded."""
    if text_of(named(arguments, "sharding_strategy")).upper() == "NO_SHARD":
        return replace(launch, wrapper=Wrapper.DDP)
    layout, original = named(arguments, "state_dict_type"), named(arguments, "use_orig_params")
    policy = named(arguments, "auto_wrap_policy")
    custom = policy is not None and bool(policy.value or policy.children)
    return replace(
        launch,
        layout={"full": Layout.FULL, "sharded": Layout.SHARDED}.get(text_of(layout)),
        layout_site=site_of(layout),
        use_orig_params=True if original is None else bool(original.value) if original.known else None,
        use_orig_params_site=site_of(original),
        policy="custom" if custom else "none",
        policy_site=site_of(policy) if custom else None,
    )


def _of_builder(builder: Option, model: Option | None) -> Launch:
    arguments = hydra.arguments(builder)
    launch = of_strategy(named(arguments, "strategy"))
    devices, nodes = count(named(arguments, "devices")), named(arguments, "num_nodes")
    size = devices * (count(nodes) or 0 if nodes else 1) if devices else None
    if launch.wrapper is Wrapper.FSDP1 and not launch.layout_site:
        launch = replace(launch, layout=Layout.SHARDED if hydra.target(builder).endswith("Fabric") else Layout.FULL)
    distributed = size > 1 if size else launch.distributed
    site = launch.site or site_of(child(builder, "_target_") or builder)
    return replace(launch, site=site, distributed=distributed, world_size=size or None, trainer=builder, model=model)


def _in_document(document: Option) -> Iterator[Launch]:
    for node, parent in mappings(document):
        target = hydra.target(node)
        from_cli = parent is document and node.key == "trainer" and not target and child(node, "strategy")
        if from_cli or _BUILDER.fullmatch(target):
            models = (child(owner, key) for owner in (parent, document) for key in _MODELS)
            yield _of_builder(node, next((model for model in models if model and model.children is not None), None))


def _hydra_files(files: Files) -> list[str]:
    """Hydra's files are many, so they are parsed only in a project where one builds a Trainer or a Fabric."""
    texts = [(file, files.text(file)) for file in files.of("config")]
    if not any("lightning" in text and _BUILDER_IN_TEXT.search(text) for _, text in texts):
        return []
    return [file for file, text in texts if "defaults" in text or "_target_" in text]


def configs(files: Files) -> Iterator[Launch]:
    """Every Trainer and Fabric of the project's configs."""
    documents = {file: hydra.compose(file, files) for file in _hydra_files(files)}
    for file in files.of("config"):
        text = files.text(file)
        if "strategy" in text and file not in documents and re.search(r"(^|[\r\n{])\s*\"?trainer\"?:", text):
            documents[file] = files.document(file)
    found = {file: list(_in_document(document)) for file, document in documents.items() if document}
    for file, launches in found.items():
        # An option of a group, such as `trainer/fsdp.yaml`, trains the model of the config above the group.
        above = os.path.dirname(os.path.dirname(file))
        models = [one.model for other in found if os.path.dirname(other) == above for one in found[other] if one.model]
        for launch in launches:
            yield launch if launch.model or not models else replace(launch, model=models[0])


def tied(start: Start, files: Files) -> list[Launch]:
    """What a command's `--config`, `--config-name` and overrides make of them."""
    overrides = [option for option in start.arguments if option.key.startswith(("trainer.", "fabric.", "model."))]
    paths = [str(option.value) for option in start.arguments if option.key in ("config", "c")]
    documents = [files.document(file) for path in paths for file in files.find(path, start.folder, "config")[:1]]
    if not paths:
        documents = [hydra.chosen(start, _hydra_files(files), files)]
    options: tuple[Option, ...] = ()
    for document in documents:
        options = merged(options, (document.children or ()) if document else ())
    for override in overrides:
        options = merged(options, [nested(_typed(override, options))])
    return list(_in_document(mapping("", options)))


def _typed(override: Option, options: tuple[Option, ...]) -> Option:
    """A flag's text as YAML would read it. `--trainer.strategy.x` belongs among a class's `init_args`."""
    value = {"true": True, "false": False, "null": None}.get(str(override.value).lower(), constant(override))
    *parents, last = override.key.split(".")
    holder = child(mapping("", options), *parents)
    if child(holder, "class_path") and last != "class_path":
        parents.append("init_args")
    return replace(override, key=".".join([*parents, last]), value=value)
