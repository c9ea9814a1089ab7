"""What the settings of Accelerate, Transformers and DeepSpeed come to, with each reader's defaults filled in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from fsdplint.configs.launch import Launch
from fsdplint.configs.options import child, constant, count, named, site_of, text_of
from fsdplint_rules.facts import Layout, Option, Wrapper
from fsdplint_rules.settings.view import UNKNOWN, View, as_boolean, words

Declared = Mapping[str, SpecifierSet]
_LAYOUTS = {"FULL_STATE_DICT": Layout.FULL, "SHARDED_STATE_DICT": Layout.SHARDED, "LOCAL_STATE_DICT": Layout.FLAT}
_POLICIES = {"NO_WRAP": "none", "SIZE_BASED_WRAP": "size", "TRANSFORMER_BASED_WRAP": "classes"}
_GATHERS = ("stage3_gather_16bit_weights_on_model_save", "stage3_gather_fp16_weights_on_model_save")


def _flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def _classes(value: object) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else words(value)
    return tuple(name.strip().rpartition(".")[2] for name in names if name.strip())


def _taken(launch: Launch, view: View, *, written_only: bool = False) -> Launch:
    """`launch` with the keys that this reader knows in place of its own."""

    def has(name: str) -> bool:
        return view.key(name) is not None and (not written_only or view.option(name) is not None)

    if has(name := "state_dict_type"):
        site = site_of(view.option(name) or view.option("version")) or launch.site
        launch = replace(launch, layout=_LAYOUTS.get(str(view.value(name))), layout_site=site)
    if has(name := "use_orig_params"):
        launch = replace(
            launch, use_orig_params=_flag(view.value(name)), use_orig_params_site=site_of(view.option(name))
        )
    if has(name := "cpu_ram_efficient_loading"):
        site = site_of(view.option(name)) or launch.site
        launch = replace(launch, ram_efficient=_flag(view.value(name)), ram_efficient_site=site)
    if has(name := "auto_wrap_policy"):
        launch = replace(launch, policy=_POLICIES.get(str(view.value(name))), policy_site=site_of(view.option(name)))
    if has(name := "min_num_params"):
        size = view.value(name)
        launch = replace(launch, min_num_params=size if isinstance(size, int) else None)
    for name in filter(has, ("transformer_layer_cls_to_wrap", "transformer_cls_names_to_wrap")):
        launch = replace(launch, layer_classes=_classes(view.value(name)))
    return launch


def _as_version(launch: Launch, version: object, strategy: object) -> Launch:
    if version == 2:
        return replace(launch, wrapper=Wrapper.FSDP2, use_orig_params=None, use_orig_params_site=None)
    if version not in (1, 2):
        launch = replace(launch, assumption=launch.assumption or "FSDP's version is not a constant; it is taken as 1")
    return replace(launch, wrapper=Wrapper.DDP if strategy == "NO_SHARD" else Wrapper.FSDP1)


def _uses_fsdp(launch: Launch) -> bool:
    stated = launch.via == "setting" and launch.wrapper in (Wrapper.FSDP1, Wrapper.FSDP2)
    return stated or text_of(named(launch.options, "distributed_type")) == "FSDP"


def _started(launch: Launch) -> Launch:
    """How the ranks are started, without what the launcher would have made of the model."""
    return Launch(
        distributed=True, world_size=launch.world_size, options=launch.options, arguments=launch.arguments, via="code"
    )


def of_launcher(options: tuple[Option, ...], versions: Declared, deepspeed_file: Option | None) -> Launch:
    """An Accelerate config, with the flags of `accelerate launch` merged in."""
    backend, size = named(options, "distributed_type"), count(named(options, "num_processes"))
    kind = text_of(backend).upper()
    launch = Launch(site=site_of(backend), distributed=size != 1, world_size=size, options=options, via="accelerate")
    if kind == "FSDP":
        view = View("launcher", options, versions)
        return _as_version(_taken(launch, view), view.value("version"), view.value("sharding_strategy"))
    if kind == "DEEPSPEED":
        section = named(options, "deepspeed_config")
        return _with_zero(launch, deepspeed_file or section, section)
    if kind == "NO":
        return replace(launch, wrapper=Wrapper.NONE, distributed=False, world_size=1)
    return replace(launch, wrapper=Wrapper.DDP if kind.startswith("MULTI_") else None)


def _with_zero(launch: Launch, config: Option | None, accelerate: Option | None = None) -> Launch:
    zero = child(config, "zero_optimization")
    stage = child(zero, "stage") or child(config, "zero_stage")
    stage = child(accelerate, "zero_stage") if constant(stage) == "auto" else stage
    if count(stage) != 3:
        return replace(launch, wrapper=Wrapper.DEEPSPEED)
    holder = zero or config
    gathers = named((holder.children or ()) if holder else (), *_GATHERS, "zero3_save_16bit_model")
    if constant(gathers) == "auto":
        gathers = child(accelerate, "zero3_save_16bit_model") or gathers
    value = as_boolean(constant(gathers)) if gathers else False if holder and holder.complete else None
    site = site_of(gathers or stage)
    return replace(launch, wrapper=Wrapper.ZERO3, site=site_of(stage), gathers_on_save=value, layout_site=site)


def of_deepspeed(config: Option | None, launch: Launch) -> Launch:
    """`config` is DeepSpeed's own, or the keywords of Accelerate's `DeepSpeedPlugin`."""
    if config is None or config.children is None:
        if launch.wrapper in (Wrapper.DEEPSPEED, Wrapper.ZERO3):
            return launch
        return replace(_started(launch), wrapper=Wrapper.DEEPSPEED, site=site_of(config))
    return _with_zero(replace(_started(launch), site=site_of(config)), config)


def of_plugin(options: Sequence[Option], launch: Launch, versions: Declared, *, complete: bool) -> Launch:
    view = View("plugin", options, versions)
    inherits = _uses_fsdp(launch)
    version = view.value("version") or (2 if inherits and launch.wrapper is Wrapper.FSDP2 else 1)
    if not complete and not view.option("version") and not inherits:
        version = UNKNOWN
    strategy = view.value("sharding_strategy") or ("NO_SHARD" if inherits and launch.wrapper is Wrapper.DDP else None)
    if not complete:
        launch = replace(_started(launch), assumption=launch.assumption if inherits else None)
    elif not inherits:
        # A script with this plugin is hardly meant for a config without FSDP, and one with FSDP has other defaults.
        original = None if launch.assumption else False
        launch = replace(_started(launch), use_orig_params=original, policy="none", ram_efficient=False)
    if (
        complete
        and launch.via != "setting"
        and not View("launcher", launch.options, versions).option("state_dict_type")
    ):
        launch = replace(launch, layout=Layout.SHARDED if version == 2 else Layout.FULL)
    site = site_of(view.option("version")) or launch.site
    return _as_version(_taken(replace(launch, site=site), view, written_only=True), version, strategy)


def of_trainer(options: Sequence[Option], launch: Launch, versions: Declared, *, complete: bool) -> Launch:
    """`launch` itself, unless `fsdp=` turns FSDP on."""
    view = View("trainer", options, versions, complete=complete)
    fsdp = view.value("top.fsdp")
    if fsdp is UNKNOWN or not fsdp or view.value("xla") is True:
        return launch
    version, inherits = view.value("version"), _uses_fsdp(launch)
    # Before the Trainer had a key for the state dict type, it left all but its own few keys to the launcher.
    overrides = view.key("state_dict_type") is not None
    if inherits and not view.option("version") and (launch.via == "setting" or not overrides):
        version = 2 if launch.wrapper is Wrapper.FSDP2 else 1
    if overrides or not inherits:
        layout = Layout.SHARDED if version == 2 else Layout.FULL
        launch = replace(_started(launch), layout=layout, policy="none")
    launch = _taken(replace(launch, site=site_of(view.option("top.fsdp"))), view)
    if overrides:
        return _as_version(launch, version, None)
    if "auto_wrap" in words(fsdp):
        launch = replace(launch, policy="size" if launch.min_num_params else "classes", policy_site=launch.site)
    return _as_version(launch, version, "NO_SHARD" if "no_shard" in words(fsdp) else None)
