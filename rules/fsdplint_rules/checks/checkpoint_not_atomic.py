import posixpath
from collections.abc import Iterator

from fsdplint_rules.conditions import Rank
from fsdplint_rules.facts import At, Collective, Facts, FileOp, Load, Optimizer, Restore, Save, Sink, Step
from fsdplint_rules.facts.checkpoints import Transfer
from fsdplint_rules.facts.resumes import Best, Lookup, Progress, Resume, Swallowed
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Insert, Part, Replace, Require
from fsdplint_rules.listings import writers
from fsdplint_rules.payloads import pair, same_file
from fsdplint_rules.resuming import owner, resumes
from fsdplint_rules.timeline import before, together

_COMMIT_THEMSELVES = (Sink.GUARD, Sink.LIGHTNING, Sink.TRANSFORMERS, Sink.DEEPSPEED)
_REQUEUED = "a requeued job resumes from this file"


def check(facts: Facts) -> Iterator[Hit]:
    unsafe = [
        each for each in _overwritten(facts) if not _is_moved(facts, each[1]) and not _falls_back(facts, each[0].id)
    ]
    for load, save, assumptions in unsafe:
        notes = ((load.at.site, "the next start reads it here"),)
        others = [other for reader, other, _ in unsafe if _belong_together(save, other) and reader.id != load.id]
        if not others:
            fix = _write_beside(facts, save)
            yield Hit("in-place", save.at, notes=notes, warning=True, fix=fix, assumptions=assumptions)
        elif all(save.at.order < other.at.order for other in others):
            rest = tuple((other.at.site, "this file belongs to it too") for other in others)
            yield Hit("several", save.at, notes=(*notes, *rest), warning=True, assumptions=assumptions)
    guarded = {lookup.at.site for lookup in facts.of(Lookup) if lookup.load and _falls_back(facts, lookup.load)}
    for lookup in facts.of(Lookup):
        if (
            lookup.used
            and not lookup.tested
            and lookup.at.site not in guarded
            and _starts_training(facts, lookup, lookup.used)
        ):
            saves, assumptions = writers(facts, lookup)
            saves = [save for save in saves if not _commits_itself(save)]
            if saves and not any(_is_moved(facts, save) for save in saves):
                notes_ = tuple((save.at.site, "it is written here, under its final name") for save in saves)
                notes_ += ((lookup.used.site, "it is loaded here"),)
                yield Hit("newest", lookup.at, notes=notes_, warning=True, assumptions=assumptions)


def _belong_together(first: Save, second: Save) -> bool:
    """A rename of each file alone would leave files of different steps side by side."""
    same_round = first.at.loops == second.at.loops and together(first.at.when, second.at.when)
    return same_round and not same_file(first.path, second.path)


def _commits_itself(save: Save) -> bool:
    """Fabric's sharding strategies bypass the writer that does."""
    is_sharded = save.wrapper is not None and save.wrapper.sharded
    return save.sink in _COMMIT_THEMSELVES or (save.sink is Sink.FABRIC and not is_sharded)


def _starts_training(facts: Facts, lookup: Lookup, used: At) -> bool:
    if load := next((each for each in facts.of(Load) if each.id == lookup.load), None):
        return _trains_on(facts, load)
    trains = lookup.ignored_by is not None or any(before(used, step.at) for step in facts.of(Step))
    return trains and not lookup.deletes


def _overwritten(facts: Facts) -> Iterator[tuple[Load, Save, tuple[str, ...]]]:
    """Each save that replaces, in every round, the file that the program resumes from if it is there."""
    saves = [save for save in facts.of(Save) if not _commits_itself(save) and _is_repeated(facts, save)]
    for load in facts.of(Load):
        tested = any(_decides(op, load) for op in facts.of(FileOp))
        tested |= any(each.load == load.id for each in facts.of(Swallowed))
        if tested and _trains_on(facts, load):
            yield from ((load, save, ()) for save in saves if same_file(save.path, load.path))
    for run in resumes(facts) if facts.job.requeues else ():
        for save in saves:
            whole = any(isinstance(owner(item.value), Optimizer) for item in save.items)
            is_best = any(save.at.when.implies(each.at.when) for each in facts.of(Best))
            if (
                whole
                and not is_best
                and run.in_loop(save.at)
                and _has_one_name(facts, save)
                and pair(facts, save, run.load)
            ):
                yield run.load, save, (_REQUEUED,)


def _has_one_name(facts: Facts, save: Save) -> bool:
    """What is unknown below the path's root was there before the loop. Both are numbered in the order of the walk."""
    counts = any(each.at is save.at and each.keys is None for each in facts.of(Progress))
    path = save.path
    if path is None or path.nameless or counts:
        return False
    return all(int(part[1:-1]) < save.at.loops[0] for part in path.parts if not path.text.startswith(f"{part}/"))


def _decides(op: FileOp, load: Load) -> bool:
    """It tests for the file, or the load depends on a test for its folder or for a file beside it."""
    if op.op != "test" or load.path is None or same_file(op.path, load.path):
        return op.op == "test" and load.path is not None
    folder = posixpath.dirname(load.path.text)
    is_near = folder in (op.path.text, posixpath.dirname(op.path.text))
    return is_near and op.exists is not None and load.at.when.implies(op.exists)


def _is_repeated(facts: Facts, save: Save) -> bool:
    return any(not set(step.at.loops).isdisjoint(save.at.loops) for step in facts.of(Step))


def _trains_on(facts: Facts, load: Load) -> bool:
    restores = bool(load.items) or any(each.load == load.id for each in facts.of(Restore))
    restores |= any(each.load == load.id and each.restores for each in facts.of(Transfer))
    resumes_ = any(each.load == load.id for each in facts.of(Resume))
    return resumes_ or (restores and any(before(load.at, step.at) for step in facts.of(Step)))


def _is_moved(facts: Facts, save: Save) -> bool:
    """It is a draft that is renamed later, or the old file is first moved or copied out of the way."""
    moves = (op for op in facts.of(FileOp) if op.op in ("rename", "write", "link") and op.source and save.path)
    return any(op.source and save.path and save.path.within(op.source) and _keeps(op, save) for op in moves)


def _keeps(op: FileOp, save: Save) -> bool:
    return op.op == "rename" or op.at.order < save.at.order


def _falls_back(facts: Facts, load: int) -> bool:
    return any(each.load == load and each.any_error and not each.gives_up for each in facts.of(Swallowed))


def _write_beside(facts: Facts, save: Save) -> Fix | None:
    """Ranks that all write one draft would race to rename it."""
    site = save.at.site
    alone = save.at.when.ranks == (Rank.MAIN,) or not facts.of(Collective) or bool(save.path and save.path.per_rank)
    if site is None or save.call != "torch.save" or not alone or not save.to_path:
        return None
    path, draft = Part(site, ("1:f", "pure")), '{{os.fspath}}({0}) + ".tmp"'
    intents = (
        Require(Part(site, ("alone",))),
        Replace(Part(site, ("1:f",)), draft, (path,)),
        Insert(site, f"{{{{os.replace}}}}({draft}, {{0}})", (path,)),
    )
    return Fix("Write beside it, then rename; the disk must hold both files, and a link is replaced", intents)
