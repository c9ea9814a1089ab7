from collections.abc import Iterator

from fsdplint_rules import heuristics
from fsdplint_rules.facts import At, Collective, Facts, FileOp, Path, Save, Shutdown, Wait
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Insert, Intent, Part, Require
from fsdplint_rules.places import Site
from fsdplint_rules.repairs.parts import first_of, rewrite
from fsdplint_rules.timeline import before, can_follow, shares_loop, surely_together

_WRITTEN_BY_DCP = (".metadata", ".distcp", ".safetensors", ".safetensors.index.json")
# With a stager, which a storage writer can be too, the result may hold two futures in place of being one.
_NO_STAGER = "only:state_dict,checkpoint_id,planner,process_group,async_checkpointer_type,no_dist,use_collectives"
_WAIT_FOR_EITHER = 'getattr({0}, "upload_completion", {0}).result()'


def check(facts: Facts) -> Iterator[Hit]:
    for save in facts.of(Save):
        if save.future is not None and (hit := _judge(facts, save)):
            yield hit


def _judge(facts: Facts, save: Save) -> Hit | None:
    fix, cause = _wait_at_once(save.at.site), ("future", save.at.site)
    if save.lacks_cpu_backend:
        return Hit("backend", save.at, cause=cause)
    if save.result_dropped:
        return Hit("dropped", save.at, fix=fix, cause=cause)
    waits = [wait.at for wait in facts.of(Wait) if wait.future in (save.future, None)]
    started = ((save.at.site, "the save starts here, and is still running"),)
    running = [op for op in facts.of(FileOp) if op.at.site != save.at.site and _is_running(save, waits, op.at)]
    for op in running:
        if _needs_checkpoint(op, save.path) and surely_together(save.at.when, op.at.when):
            return Hit("early", op.at, {"call": op.call or op.op}, notes=started, fix=fix, cause=cause)
    for op in running:
        if _prunes(facts, op, save) or (op.op == "link" and not _unrelated(op.source or op.path, save.path)):
            message = "pruned" if op.op == "delete" else "early"
            return Hit(message, op.at, {"call": op.call or op.op}, notes=started, warning=True, fix=fix, cause=cause)
    if save.at.whole and not any(can_follow(save.at, wait) for wait in waits):
        return Hit("never", save.at, fix=fix, cause=cause)
    ends_in_foreground = any(
        other.future is None and other.sink is save.sink and shares_loop(save.at, other.at) for other in facts.of(Save)
    )
    unawaited = save.at.whole and not any(before(save.at, wait) for wait in waits)
    if unawaited and not heuristics.LAST_SAVE_IN_FOREGROUND(ends_in_foreground):
        ends = [(end.at.site, "the process group ends here") for end in facts.of(Shutdown) if before(save.at, end.at)]
        return Hit("last", save.at, notes=tuple(ends[:1]), warning=not ends, fix=fix, cause=cause)
    for other in facts.of(Collective) if save.own_group is False else ():
        if other.at.site != save.at.site and _is_running(save, waits, other.at):
            notes = ((other.at.site, "this uses the same group meanwhile"),)
            return Hit("group", save.at, notes=notes, warning=True, cause=cause)
    return None


def _is_running(save: Save, waits: list[At], at: At) -> bool:
    if before(save.at, at):
        return not any(before(save.at, wait) and before(wait, at) for wait in waits)
    # In the next pass of a loop, the event comes before the save.
    in_between = (wait for wait in waits if before(save.at, wait) or before(wait, at))
    return can_follow(save.at, at) and not any(shares_loop(save.at, wait) for wait in in_between)


def _needs_checkpoint(op: FileOp, saved: Path | None) -> bool:
    used = op.path if op.op == "read" else op.source if op.op in ("link", "rename", "write") else None
    if saved is None or used is None or not used.within(saved):
        return False
    name = used.text[len(saved.text) :].strip("/").partition("/")[0]
    return not name or "{" in name or name.endswith(_WRITTEN_BY_DCP)


def _prunes(facts: Facts, op: FileOp, save: Save) -> bool:
    """It may delete the last complete checkpoint. An unknown path can be that of the loop's previous round."""
    if op.op != "delete" or _unrelated(op.path, save.path) or (op.path.nameless and not shares_loop(save.at, op.at)):
        return False
    entries = (listing.path.text.rpartition("/")[2] for listing in facts.of(FileOp) if listing.op == "list")
    return not heuristics.ROTATION_KEEPS_TWO(any(entry in op.path.text for entry in entries))


def _unrelated(path: Path, saved: Path | None) -> bool:
    """Both names start with a known folder, and not with the same."""
    folders = [
        other.text.removeprefix("./").partition("/")[0] for other in (path, saved) if other and "/" in other.text
    ]
    return len(set(folders)) == 2 and not any("{" in folder for folder in folders)


def _wait_at_once(site: Site | None) -> Fix | None:
    if site is None:
        return None
    ways = (
        (*needs, wait)
        for needs, code in (([Require(Part(site, (_NO_STAGER,)))], "{0}.result()"), ([], _WAIT_FOR_EITHER))
        for wait in (
            Insert(site, code, (Part(site, ("target", "name")),)),
            rewrite(site, code, "alone") if needs else _named_first(site, code),
        )
    )
    return Fix("Wait for the save at once; it then blocks training", (first_of(*ways),))


def _named_first(site: Site, code: str) -> Intent:
    name = "{{new:saving}}"
    return rewrite(site, f"{name} = {{0}}\n" + code.replace("{0}", name), "alone")
