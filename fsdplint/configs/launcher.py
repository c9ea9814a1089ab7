"""Accelerate's launcher: its config files, with the flags and variables that override them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from fsdplint.configs.commands import Start
from fsdplint.configs.files import Files
from fsdplint.configs.options import child, constant, mapping, merged, named, site_of, text_of
from fsdplint_rules.facts import Option
from fsdplint_rules.settings.view import PREFIX, as_boolean

_BACKENDS = {"use_fsdp": "FSDP", "use_deepspeed": "DEEPSPEED", "multi_gpu": "MULTI_GPU", "cpu": "NO", "tpu": "XLA"}
_TYPES = ("NO", "FSDP", "DEEPSPEED", "MULTI_", "XLA", "TPU", "MEGATRON_LM")
_DEEPSPEED = ("zero_stage", "zero3_save_16bit_model", "deepspeed_config_file")
# Without the launcher, what a variable does not say is left to the plugin, whose defaults differ.
_PLUGIN_DEFAULTS = ("fsdp_use_orig_params", "fsdp_cpu_ram_efficient_loading")


def config_files(files: Files) -> Iterator[str]:
    for file, document in files.mentioning("distributed_type"):
        backend = child(document, "distributed_type")
        # Other tools have this key too, with values in lower case.
        kind = text_of(backend).upper() if child(document, "compute_environment") else text_of(backend)
        if constant(backend) is False or kind.startswith(_TYPES):
            yield file


def named_files(start: Start, files: Files) -> list[str] | None:
    """None when the command names no config file, or leaves its name to a variable."""
    flag = named(start.flags, "config_file")
    found = files.find(str(flag.value), start.folder, "config") if flag else []
    return found if flag and (found or flag.known) else None


def names_backend(start: Start) -> bool:
    return named(start.flags, *_BACKENDS) is not None


def settings(file: str | None, start: Start | None, files: Files) -> tuple[Option, ...]:
    document = files.document(file) if file else None
    options = (document.children or ()) if document else ()
    backend = named(options, "distributed_type")
    if backend and constant(backend) is False:  # YAML reads a bare NO as false
        options = merged(options, [replace(backend, value="NO")])
    return _with_flags(options, start.flags) if start else options


def _with_flags(options: tuple[Option, ...], flags: tuple[Option, ...]) -> tuple[Option, ...]:
    overrides = [flag for flag in flags if flag.key == "num_processes"]
    if backend := named(flags, *_BACKENDS):
        overrides.append(Option("distributed_type", _BACKENDS[backend.key], key_site=backend.key_site))
    if fsdp := [flag for flag in flags if flag.key.startswith(PREFIX)]:
        # The prefix is optional in the file, so `version` there gives way to `--fsdp_version`.
        section = named(options, "fsdp_config")
        given = {flag.key.removeprefix(PREFIX) for flag in fsdp}
        kept = [entry for entry in (section.children or () if section else ()) if entry.key not in given]
        options = tuple(option for option in options if option is not section)
        overrides.append(Option("fsdp_config", key_site=site_of(section or fsdp[0]), children=merged(kept, fsdp)))
    if deepspeed := [flag for flag in flags if flag.key in _DEEPSPEED]:
        overrides.append(mapping("deepspeed_config", deepspeed))
    return merged(options, overrides)


def from_environment(start: Start) -> tuple[Option, ...]:
    """The variables by which `accelerate launch` speaks to its ranks, when a script sets them itself."""
    for name, backend in (("ACCELERATE_USE_FSDP", "FSDP"), ("ACCELERATE_USE_DEEPSPEED", "DEEPSPEED")):
        switch = named(start.environment, name)
        if switch and as_boolean(constant(switch)):
            given = [replace(variable, key=_key(variable.key)) for variable in start.environment]
            fsdp = [Option(key, False) for key in _PLUGIN_DEFAULTS] + [o for o in given if o.key.startswith(PREFIX)]
            return (
                Option("distributed_type", backend, key_site=switch.value_site),
                mapping("fsdp_config", merged((), fsdp)),
                mapping("deepspeed_config", [option for option in given if option.key in _DEEPSPEED]),
            )
    return ()


def _key(variable: str) -> str:
    key = variable.lower().removeprefix("accelerate_").replace("deepspeed_zero", "zero")
    return key.replace("transformer_cls", "transformer_layer_cls")
