from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Layout, Load, Model, Optimizer, Restore, Save, Sink, State, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Part, Replace
from fsdplint_rules.payloads import load_behind, one_file, origins, same_file, shared
from fsdplint_rules.repairs.gathering import restore_full
from fsdplint_rules.repairs.parts import model_of
from fsdplint_rules.timeline import together
from fsdplint_rules.wording import wrap_notes

_CONVERT = "{{torch.distributed.fsdp.FullyShardedDataParallel}}.optim_state_dict_to_load({0}, {1}, {2})"
_WHOLE_FILE = "this file, which is the same for all ranks, holds whole tensors"


def check(facts: Facts) -> Iterator[Hit]:
    for load in facts.of(Load):
        yield from _opened_wrongly(facts, load)
    for restore in facts.of(Restore):
        if restore.expects is not None and restore.via != "framework" and facts.job.world_size != 1:
            yield from _restored_wrongly(facts, restore, restore.expects)


def _opened_wrongly(facts: Facts, load: Load) -> Iterator[Hit]:
    saves = [
        save for save in facts.of(Save) if same_file(save.path, load.path) and together(save.at.when, load.at.when)
    ]
    values = {"call": load.call or load.sink.value}
    for save in saves:
        notes = ((save.at.site, "it is written here"), (save.layout_site, "this chooses the format"))
        if any(other.at.site != save.at.site and _is_folder(other) != _is_folder(save) for other in saves):
            continue
        if _is_folder(save) and load.layout is Layout.FULL and load.sink in (Sink.TORCH, Sink.LIGHTNING):
            yield Hit("folder", load.at, values, notes=notes, assumptions=save.at.assumptions)
        elif save.sink is Sink.TORCH and load.sink is Sink.DCP:
            yield Hit("file", load.at, values, notes=notes, assumptions=save.at.assumptions)
    if load.sink is Sink.FABRIC and load.wrapper is Wrapper.FSDP1 and not load.items and load.template_site is None:
        yield Hit("no-state", load.at)


def _is_folder(save: Save) -> bool:
    return save.sink is Sink.DCP or (save.layout is Layout.SHARDED and save.sink in (Sink.FABRIC, Sink.LIGHTNING))


def _restored_wrongly(facts: Facts, restore: Restore, expects: Layout) -> Iterator[Hit]:
    target, load = restore.target, load_behind(facts, restore)
    sources: list[tuple[object, tuple[str, ...]]] = [(restore.state, ())] if restore.state else []
    if load is not None and load.sink in (Sink.TORCH, Sink.TENSORS):
        found = origins(facts, restore)
        if any(_is_part(entry.value) and one_file(facts, entry.save) for entry, _ in found):
            return  # the save is at fault
        sources += [(entry.value, pair.assumptions) for entry, pair in found]
        if not found and shared(load.path) and isinstance(target, Model):
            sources.append((State(-1, layout=Layout.FULL), (_WHOLE_FILE,)))
    states = [(state, guessed) for state, guessed in sources if isinstance(state, State)]
    if not states or any(state.layout in (None, expects) for state, _ in states):
        return
    state, guessed = states[0]
    if restore.via == "setter" and state.layout is not Layout.FULL:
        return
    model = target.model if isinstance(target, Optimizer) else target if isinstance(target, Model) else None
    yield Hit(
        _message(restore, state),
        restore.at,
        {"saved": state.layout, "expected": expects},
        notes=((state.taken.site if state.taken else None, "the state is taken here"), *wrap_notes(model)),
        fix=_convert(facts, restore) if state.layout is Layout.FULL else None,
        cause=("restore", restore.at.site),
        assumptions=guessed,
    )


def _is_part(value: object) -> bool:
    return isinstance(value, State) and value.layout in (Layout.SHARDED, Layout.FLAT)


def _message(restore: Restore, state: State) -> str:
    target = restore.target
    if state.layout is not Layout.FULL:
        return "layout"
    if isinstance(target, Optimizer):
        return "optimizer"
    return "fsdp2" if isinstance(target, Model) and target.wrapper is Wrapper.FSDP2 else "layout"


def _gets_parts(facts: Facts, restore: Restore) -> bool:
    return _is_part(restore.state) or any(_is_part(entry.value) for entry, _ in origins(facts, restore))


def _convert(facts: Facts, restore: Restore) -> Fix | None:
    site, target = restore.at.site, restore.target
    alike = [other for other in facts.of(Restore) if other.at.site == site]
    if site is None or any(other.expects != restore.expects or _gets_parts(facts, other) for other in alike):
        return None
    if any(isinstance(other.target, Model) and other.target.prefix for other in alike):
        return None  # the file has the wrapper's prefix in its keys, and the setter takes none
    if intents := tuple(restore_full([restore])):
        return Fix("Load whole tensors through the setter; it does not report keys that the file lacks", intents)
    if isinstance(target, Optimizer) and target.site and restore.expects is Layout.FLAT:
        state = Part(site, ("call:load_state_dict", "0:state_dict"))
        edit = Replace(state, _CONVERT, (model_of(target.site), Part(site, ("receiver",)), state), restore.at)
        return Fix("Convert the gathered state first; the file must hold the state of the whole model", (edit,))
    return None
