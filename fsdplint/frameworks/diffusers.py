"""Effects of Diffusers' pipelines, which hold modules but are none."""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint.interpreter import attributes, escapes
from fsdplint.interpreter.values import Obj, Value
from fsdplint.training import files, provenance, saving, unmodelled
from fsdplint.training.handled import Handled
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Item, Save, Sink
from fsdplint_rules.places import Site


@dataclass(slots=True, eq=False)
class Pipeline(Handled):
    tracked = False

    def attribute(self, run: Trace, holder: Obj, name: str, site: Site) -> Value | None:
        if holder.kind and run.library.member(holder.kind, name):
            return None
        if (row := run.library.anywhere.get(name)) is not None:
            return attributes.library_member(run, row, holder, site)
        part = attributes.unknown(run, holder, name)
        if isinstance(part, Obj):
            part.attrs[unmodelled.Fresh] = unmodelled.Fresh(like_module=True)  # the pipeline has loaded it itself
        return part


@effect
def pipeline(run: Trace, call: Invocation) -> Value:
    obj = call.new()
    if call.instance is not None or call.receiver is not None:
        return obj
    obj.role = Pipeline()
    if call.row.short.startswith("from_"):
        obj.kind = call.row.bases[0]
    else:
        obj.attrs.update((f"[{index}]", slot.value) for index, slot in enumerate(call.arguments.values))
    if call.arguments.more_keywords or call.option("shares"):
        obj.attrs["[]"] = run.unknown()
    obj.attrs.update(
        (name, slot.value) for name, slot in call.arguments.keywords.items() if name not in call.option("settings")
    )
    for value in call.arguments.all():
        escapes.escape(run, value, call.site, reshapes=False)
    return obj


@effect
def save_pipeline(run: Trace, call: Invocation) -> Value:
    holder, path = call.need("model"), saving.path_of(run, call)
    if not (isinstance(holder, Obj) and isinstance(holder.role, Pipeline)):
        return saving.save_pretrained(run, call)
    items = [Item(None, "pipeline", made_from=(provenance.BUILT,))]
    for name, part in list(holder.attrs.items()):
        for when, option in run.split(part):
            with run.under(when):
                made_from = provenance.pretrained(run, option)
            if made_from != () and made_from != items[0].made_from:
                items.append(Item(None, f"pipeline.{name}", when=when, made_from=made_from))
    run.emit(Save(run.at(call.site), Sink.TENSORS, tuple(items), path, "save_pretrained", complete=False))
    files.touch(run, call, "write", path, tolerant=True)
    return run.unknown()
