"""Transformers and PEFT."""

from __future__ import annotations

from dataclasses import replace

from fsdplint_rules.facts import Configured, How, Item, Layout, Option, Path, Save, Sink, State, Use, Wrapper
from fsdplint_runtime import private
from fsdplint_runtime.watch.calls import accelerate, states
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, probe
from fsdplint_runtime.watch.session import Session

_TRAINER = "transformers.trainer:Trainer"
_ARGUMENTS = ("fsdp", "gradient_checkpointing", "activation_checkpointing", "save_only_model", "load_best_model_at_end")


@probe(f"{_TRAINER}.__init__")
def built(session: Session, call: Call) -> Steps:
    yield
    if isinstance(call.error, ValueError):
        session.report([_settings(call, call.argument(2, "args"))], "FSDP504")


@probe(f"{_TRAINER}.train")
def resume(session: Session, call: Call) -> Steps:
    yield
    if isinstance(call.error, FileNotFoundError) and call.argument(1, "resume_from_checkpoint"):
        session.report([_settings(call, call.receiver.args, "resume_from_checkpoint")], "FSDP504")


@probe(f"{_TRAINER}.save_model", calls_per_line=FIRST_SAVES)
def save_model(session: Session, call: Call) -> Steps:
    accelerator = call.receiver.accelerator
    wrapper = accelerate.wrapper_of(accelerator)
    # Within a periodic checkpoint, the shards are written by the next call.
    if wrapper and call.direct and not call.argument(2, "_internal_call"):
        full = "FULL" in str(accelerator.state.fsdp_plugin.state_dict_type)
        layout = Layout.FULL if full else Layout.SHARDED
        session.report([Save(call.at, Sink.TRANSFORMERS, call=call.name, wrapper=wrapper, layout=layout)], "FSDP112")
    yield


@probe(
    "transformers.modeling_utils:PreTrainedModel.save_pretrained",
    "peft.peft_model:PeftModel.save_pretrained",
    calls_per_line=FIRST_SAVES,
)
def save_pretrained(session: Session, call: Call) -> Steps:
    module, memory = call.receiver, session.memory
    if call.argument(None, "state_dict") is not None or not private.fsdp.under_fsdp(module):
        return
    inspection = memory.inspection()
    model = memory.model(module, inspection)

    def report(layout: Layout) -> None:
        item = Item(State(0, model, layout), "the model")
        session.report([Save(call.at, Sink.TENSORS, (item,), Path(""), "save_pretrained")], "FSDP105", "FSDP107")

    if states.is_sliced(inspection, module, trainable_only=call.name.startswith("Peft")):
        report(Layout.FLAT)
    yield
    if call.error and model.wrapper is Wrapper.FSDP2:  # some versions gather by themselves
        report(Layout.SHARDED)


@probe("transformers.generation.utils:GenerationMixin.generate", calls=1)
def generate(session: Session, call: Call) -> Steps:
    module = call.receiver
    inspection = session.memory.inspection()
    sliced = private.fsdp.under_fsdp(module) and states.is_sliced(inspection, module)
    yield
    if sliced and isinstance(call.error, RuntimeError):
        model = replace(session.memory.model(module, inspection), gathered=False)
        session.report([Use(call.at, model, How.METHOD, "generate")], "FSDP107")


def _settings(call: Call, arguments: object, *also: str) -> Configured:
    """The training arguments that can conflict with FSDP's settings."""
    site = call.site
    names = [*also, *(name for name in _ARGUMENTS if getattr(arguments, name, False))]
    options = [Option(name, True, key_site=site, value_site=site) for name in names]
    if "fsdp" in names:
        given = getattr(arguments, "fsdp_config", None) or {}
        section = tuple(Option(key, value, key_site=site, value_site=site) for key, value in given.items())
        options.append(Option("fsdp_config", key_site=site, children=section))
    return Configured(call.at, "trainer", tuple(options), launcher=accelerate.launcher_options(site))
