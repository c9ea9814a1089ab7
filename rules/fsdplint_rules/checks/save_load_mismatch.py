from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Load, Model, Optimizer, Restore, Save, Scheduler, Sink, State
from fsdplint_rules.facts.resumes import Misfit, Resume
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import Pair, file_name, origins, pair, reads_of, restores_of, same_file, surely_differ
from fsdplint_rules.resuming import Resumed, resumes
from fsdplint_rules.timeline import together
from fsdplint_rules.wording import listing, noun

_TRAINED = (Model, Optimizer, Scheduler)
_ENGINE_FILE = "the resume is given the model states that DeepSpeed wrote"


def check(facts: Facts) -> Iterator[Hit]:
    for load in facts.of(Load):
        if load.sink is Sink.TORCH and (pairs := _writers(facts, load)):
            yield from _missing_keys(facts, load, pairs)
            for restore in restores_of(facts, load):
                yield from _wrong_kind(facts, restore) if restore.keys else _whole_as_weights(restore, pairs)
    for run in resumes(facts):
        yield from _from_engine(run)
    for event in facts.of(Misfit):
        yield Hit("shape", event.at, {"saved": list(event.saved), "live": list(event.live)}, path=event.path)


def _writers(facts: Facts, load: Load) -> list[Pair]:
    """A load that only looks like a save's may read another project's file, unless it resumes this job."""
    pairs = [found for save in facts.of(Save) if (found := pair(facts, save, load))]
    sure = [found for found in pairs if same_file(found.save.final, load.path)]
    goes_on = any(each.load == load.id for each in facts.of(Resume))
    goes_on |= any(isinstance(each.target, Optimizer) for each in restores_of(facts, load))
    rivals = (save for save in facts.of(Save) if save.sink is Sink.TORCH and not surely_differ(save.final, load.path))
    unlisted = any(not save.complete or _is_flat(save) for save in rivals if all(save != each.save for each in pairs))
    pairs = [found for found in pairs if not _has_own_reader(facts, found)]
    return sure or (pairs if goes_on and not unlisted else [])


def _has_own_reader(facts: Facts, found: Pair) -> bool:
    name = file_name(found.save.final)
    readers = [load for load in facts.of(Load) if name and file_name(load.path) == name]
    return bool(readers) and found.load not in readers


def _from_engine(run: Resumed) -> Iterator[Hit]:
    """DeepSpeed writes the caller's counters at the top of its file, and the weights one level down."""
    whole = (each for each in restores_of(run.facts, run.load) if not each.keys and not each.tested)
    for restore in whole if run.load.sink is Sink.TORCH and run.resume.keys else ():
        for save in (each for each in run.saves if each.sink is Sink.DEEPSPEED and run.does(each.at)):
            others = (each for each in run.saves if each.sink is Sink.TORCH)
            is_model = isinstance(restore.target, Model) or restore.strict is False
            if is_model and not any(together(each.at.when, save.at.when) for each in others):
                notes = ((save.at.site, "the checkpoint is written here"),)
                message = "whole-silent" if restore.strict is False else "whole"
                yield Hit(message, restore.at, {"key": "module"}, notes=notes, assumptions=(_ENGINE_FILE,))


def _missing_keys(facts: Facts, load: Load, pairs: list[Pair]) -> Iterator[Hit]:
    items = [item for found in pairs for item in found.save.items]
    if not all(found.save.complete for found in pairs) or not all(item.keys and item.keys[0] for item in items):
        return
    written = {str(item.keys[0]) for item in items}
    reads = [read for read in reads_of(facts, load) if len(read.keys) == 1 and isinstance(read.keys[0], str)]
    unread = written - {read.keys[0] for read in reads}
    always = [load.at.when, *(each.at.when for each in facts.of(Resume) if each.load == load.id)]
    always += [each.at.when for each in restores_of(facts, load) if isinstance(each.target, Optimizer)]
    for read in reads:
        tested = any(each.keys == read.keys and not each.strict for each in reads)
        strict = not tested and any(when.implies(read.at.when) for when in always)
        # A default for a missing key may serve older files, so it counts only if the resume has nothing else.
        silent = tested and unread and _is_only_source(facts, load, read.keys, written)
        if read.keys[0] not in written and (strict or silent):
            notes = tuple((found.save.at.site, "the checkpoint is written here") for found in pairs)
            values = {"key": read.keys[0], "written": listing(sorted(written))}
            message = "key" if strict else "default"
            yield Hit(message, read.at, values, None, notes, not strict, assumptions=pairs[0].assumptions)


def _is_only_source(facts: Facts, load: Load, keys: object, written: set[str]) -> bool:
    own = [each for each in facts.of(Resume) if each.load == load.id]
    loops = {each.loop for each in own if each.keys == keys}
    rivals = [each.keys for each in own if each.loop in loops]
    restores = restores_of(facts, load)
    targets = [each.target for each in restores if each.keys == keys and isinstance(each.target, _TRAINED)]
    rivals += [each.keys for each in restores if any(type(each.target) is type(target) for target in targets)]
    return bool(loops or targets) and all(each and each[0] not in written for each in rivals)


def _wrong_kind(facts: Facts, restore: Restore) -> Iterator[Hit]:
    found = origins(facts, restore)
    owners = [entry.value.owner if isinstance(entry.value, State) else None for entry, _ in found]
    others = [each for each in owners if isinstance(each, _TRAINED) and type(each) is not type(restore.target)]
    if found and isinstance(restore.target, _TRAINED) and len(others) == len(owners):
        entry, paired = found[0]
        notes = ((entry.item.site, "it is saved here"), *((call, "by this call") for call in entry.save.at.chain[-1:]))
        values = {"saved": noun(others[0]), "target": noun(restore.target)}
        yield Hit("kind", restore.at, values, notes=notes, path=entry.item.path, assumptions=paired.assumptions)


def _whole_as_weights(restore: Restore, pairs: list[Pair]) -> Iterator[Hit]:
    if not isinstance(restore.target, Model) or restore.via != "load_state_dict" or restore.tested:
        return
    for found in pairs:
        weights = [item for item in found.save.items if isinstance(getattr(item.value, "owner", item.value), Model)]
        flat = any(together(each.save.at.when, found.save.at.when) and _is_flat(each.save) for each in pairs)
        if weights and not flat and together(found.save.at.when, restore.at.when):
            notes = ((found.save.at.site, "the checkpoint is written here"),)
            message = "whole-silent" if restore.strict is False else "whole"
            yield Hit(message, restore.at, {"key": weights[0].keys[0]}, notes=notes, assumptions=found.assumptions)


def _is_flat(save: Save) -> bool:
    return any(not item.keys or item.keys[0] is None for item in save.items)
