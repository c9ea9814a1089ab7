from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fsdplint_rules import heuristics
from fsdplint_rules.conditions import NEVER, Condition, Rank, Test, any_of, spelled_out
from fsdplint_rules.facts import Collective, Facts, Logged, Save, TrainerRun, Wrap, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Hoist, Intent, Precondition, Require
from fsdplint_rules.preconditions import has_always_run, process_group
from fsdplint_rules.races import takes_turns
from fsdplint_rules.timeline import before, same
from fsdplint_rules.wording import who, wrap_notes

_MOST_NAMED = 8


def check(facts: Facts) -> Iterator[Hit]:
    if facts.job.world_size == 1:
        return
    collectives = facts.of(Collective)
    for event in collectives:
        if event.absent:
            ranks = ", ".join(f"rank {rank}" for rank in event.absent[:_MOST_NAMED])
            ranks += f" and {len(event.absent) - _MOST_NAMED} more" if len(event.absent) > _MOST_NAMED else ""
            yield Hit("absent", event.at, {"call": _subject(event), "who": ranks})
    by_guard: defaultdict[object, list[Collective]] = defaultdict(list)
    for event in _unmatched(collectives):
        if not _is_sharded_later(facts, event):
            known = (key for key, events in by_guard.items() if _left_together(events[0], event))
            by_guard[next(known, event.at.guards[-1:] or event.at.site)].append(event)
    yield from (_hit(facts, events) for events in by_guard.values())
    yield from _monitored(facts)


def _unmatched(collectives: Sequence[Collective]) -> list[Collective]:
    lopsided = [event for event in collectives if event.at.when.by_rank and event.op not in ("start", "launch")]
    # Of two calls of one helper, the one that all ranks make is matched first, so that the other is reported.
    halves = Counter(chain for chain, _ in {(event.at.chain, event.at.when.ranks) for event in lopsided})
    ordered = sorted(lopsided, key=lambda event: halves[event.at.chain] < 2)
    found: dict[int, Collective] = {}
    for other in (Rank.PEER, Rank.REMOTE):
        for present, absent in ((Rank.MAIN, other), (other, Rank.MAIN)):
            # What the absent rank does alone can stand in, once in each run.
            spare = {id(event): _alone(event, absent, present) for event in lopsided}
            for event in ordered:
                alone = _alone(event, present, absent)
                if alone is NEVER or event.op == "?" or not _splits_its_group(event):
                    continue
                partners = (each for each in lopsided if _can_meet(event, each) and spare[id(each)].meets(alone))
                if (partner := next(partners, None)) is None:
                    if not _may_be_met(event, absent, collectives):
                        found.setdefault(id(event), _with_assumptions(event, absent))
                elif partner.op != "?":
                    spare[id(partner)] &= ~alone
    return sorted(found.values(), key=lambda event: (bool(event.at.assumptions), event.at.order))


def _splits_its_group(event: Collective) -> bool:
    """Of a subgroup's members only the first has a stand-in, so only tests for that one are known to split it."""
    if event.group is None:
        return True
    has_main, ranks = event.by_group_rank or event.group.has_main, event.at.when.ranks
    return has_main is not False if ranks == (Rank.MAIN,) else bool(has_main) and ranks == (Rank.PEER, Rank.REMOTE)


def _with_assumptions(event: Collective, absent: Rank) -> Collective:
    assumed = []
    if event.group and event.group.size is None:
        has_main = event.by_group_rank or event.group.has_main
        assumed.append("the group has more than one member" if has_main else "the group holds rank 0 and another rank")
    if _is_let_in(event, absent) and any(test.may_hide_rank for test in event.at.when.tests):
        assumed.append("the test that lets other ranks in does not let in all that are needed")
    elif _is_let_in(event, absent) and event.at.when.on(Rank.MAIN).tests:
        assumed.append("rank 0 can get here while the test that lets the others in fails")
    return replace(event, at=replace(event.at, assumptions=(*event.at.assumptions, *assumed)))


def _is_let_in(event: Collective, absent: Rank) -> bool:
    """`rank == 0 or flag`."""
    return absent is not Rank.MAIN and event.at.when.on(absent).possible and not event.later_round


def _left_together(first: Collective, later: Collective) -> bool:
    """Whether a rank misses both calls by one early exit, which is one fault."""
    one_way = first.at.entry == later.at.entry and later.at.guards[: len(first.at.guards)] == first.at.guards
    left = all(len(event.at.when.ranks) == len(Rank) and not event.later_round for event in (first, later))
    return one_way and left and bool(_one_sided(later.at.when) & _one_sided(first.at.when))


def _one_sided(when: Condition) -> frozenset[Test]:
    return when.on(Rank.MAIN).tests ^ when.on(Rank.PEER).tests


def _is_sharded_later(facts: Facts, event: Collective) -> bool:
    """A model from outside was only assumed to be sharded."""
    wraps = (wrap for wrap in facts.of(Wrap) if same(wrap.model, event.model) and wrap.at.order > event.at.order)
    return event.model is not None and event.model.wrapper is None and any(wraps)


def _alone(event: Collective, present: Rank, absent: Rank) -> Condition:
    return event.at.when.on(present) & ~event.at.when.on(absent)


def _can_meet(event: Collective, other: Collective) -> bool:
    # "Rank 0 goes first", or a leader and its workers, may be two functions that no caller in view joins.
    serving = other.op == event.op and bool(other.at.loops) and not other.at.when.on(Rank.MAIN).possible
    # A barrier that every rank can reach is no half of such a pair.
    half = (other.op == "barrier" or serving) and all(len(each.at.when.ranks) < len(Rank) for each in (event, other))
    one_run = event.at.entry == other.at.entry or (half and not event.at.whole)
    if other.op == "?":
        # One that every rank can reach stands in only in another arm of the same test.
        near = len(other.at.when.ranks) < len(Rank) or not set(other.at.guards).isdisjoint(event.at.guards)
        return one_run and near
    return other is not event and one_run and other.op == event.op and _share_group(event, other)


def _share_group(event: Collective, other: Collective) -> bool:
    if event.group is None or other.group is None:
        return not any(each.group and each.group.distinct for each in (event, other))
    return event.group.id == other.group.id or not (event.group.distinct and other.group.distinct)


def _may_be_met(event: Collective, absent: Rank, collectives: Sequence[Collective]) -> bool:
    """Whether a call with no partner in the conditions may have one all the same."""
    when = event.at.when
    if event.before_raise and _is_met_later(event, absent, collectives):
        return True
    if when.on(absent).possible and any(test.rough for test in _one_sided(when)):
        spelled = spelled_out(when)
        if spelled.on(Rank.MAIN) is spelled.on(Rank.PEER) is spelled.on(Rank.REMOTE):
            return True
    if when.on(absent).possible and any(test.rough for test in when.tests):
        # Summed-up tests lose their ties to each other, so a rank can seem to get here without the absent one.
        spelled = spelled_out(when)
        if all(spelled.on(rank).implies(spelled.on(absent)) for rank in Rank):
            return True
    skipped_by_main = absent is Rank.MAIN and not when.on(absent).possible
    return (
        heuristics.NAMED_RANKS_MAY_BE_ALL(_is_let_in(event, absent) and when.on(Rank.MAIN) is when.on(Rank.PEER))
        or heuristics.CALLER_HAS_OTHER_HALF(skipped_by_main and event.op == "barrier" and not event.at.whole)
        or heuristics.WORKERS_TAKE_ORDERS(_serves(event, collectives))
    )


def _is_met_later(event: Collective, absent: Rank, collectives: Sequence[Collective]) -> bool:
    """A rank that raises skips the next such call, so the others' call there meets this one."""
    later = (other for other in collectives if other.at.entry == event.at.entry and other.at.order > event.at.order)
    return any(_can_meet(event, other) and other.at.when.on(absent).possible for other in later)


def _serves(event: Collective, collectives: Sequence[Collective]) -> bool:
    if not event.at.loops or event.at.when.on(Rank.MAIN).possible:
        return False
    inside = [other for other in collectives if event.at.loops[-1] in other.at.loops]
    takes_orders = any(other.op.startswith(("broadcast", "scatter")) for other in inside)
    return takes_orders and not any(other.at.when.on(Rank.MAIN).possible for other in inside)


def _subject(event: Collective) -> str:
    name = event.call or event.op
    return name.capitalize() if " " in name else f"`{name}`"


def _hit(facts: Facts, events: list[Collective]) -> Hit:
    event = events[0]
    at, wrapper = event.at, event.model.wrapper if event.model else None
    leaves = event.later_round or len(at.when.ranks) == len(Rank)
    values = {
        "call": _subject(event),
        "because": f" under {wrapper.value}" if wrapper else "",
        "who": _leavers(at.when) if leaves else who(at.when),
    }
    notes = (
        (at.site, "this waits for all ranks"),
        *wrap_notes(event.model),
        (event.wrapper_site, "this makes the call a collective"),
        *((other.at.guarded, "this needs every rank too") for other in events[1:6]),
    )
    if event.group:
        first = "its first member" if at.when.ranks == (Rank.MAIN,) else "the members other than its first"
        return Hit("subgroup", at, values | {"who": first} if event.by_group_rank else values, at.guarded, notes)
    fixable = not leaves or all(each.op == "barrier" and not each.later_round for each in events)
    return Hit(
        "left" if leaves else "hang", at, values, at.guarded, notes, fix=_hoist(facts, events) if fixable else None
    )


def _leavers(when: Condition) -> str:
    main, peer = when.on(Rank.MAIN), when.on(Rank.PEER)
    return "rank 0" if main.implies(peer) else "ranks other than 0" if peer.implies(main) else "some ranks"


def _hoist(facts: Facts, events: list[Collective]) -> Fix | None:
    at = events[0].at
    # Moving one collective past others that stay guarded, or keeping a test that ranks may disagree on, can hang too.
    staying = (each for each in facts.of(Collective) if each.at.guards[-1:] == at.guards[-1:])
    unsure = any(
        test.may_hide_rank or test.unsure or test.local in ("data", "clock", "signal") for test in at.when.tests
    )
    unsure = unsure or at.when.needs_failure
    if (
        unsure
        or any(each.at.site not in [event.at.site for event in events] for each in staying)
        or takes_turns(facts, at)
    ):
        return None
    sites = dict.fromkeys((event.at.site, event.at.guards) for event in events)
    if any(
        event.at.guarded != event.at.site or event.op in ("forward", "log", "report") or event.group for event in events
    ):
        return None
    if any(event.steers and not event.result_dropped for event in events):
        return None  # what uses the result would stay guarded, and the ranks would part there
    if (needs := _group_for_rank_0(facts, events)) is None:
        return None
    intents: tuple[Intent, ...] = (*needs, *(Hoist(site, guards) for site, guards in sites if site is not None))
    message = "Make the call on all ranks, and keep the rest guarded"
    saves = any(save.at.guards == at.guards for save in facts.of(Save))
    only_reads = saves or all(event.op != "gather parameters" for event in events)
    return Fix(
        message, intents, (Precondition(only_reads, "a change to the parameters must then be made on all ranks"),)
    )


def _group_for_rank_0(facts: Facts, events: list[Collective]) -> list[Require] | None:
    """A script that also runs as one plain process is rank 0 there, and has no group for a call that it now skips."""
    needs: list[Require] = []
    for at in (event.at for event in events if event.model is None):
        starts = (each for each in facts.of(Collective) if each.makes_default_group)
        if not at.when.on(Rank.PEER).implies(at.when.on(Rank.MAIN)) and any(before(each.at, at) for each in starts):
            if (start := process_group(facts, at)) is None:
                return None
            needs += has_always_run(start, at)
    return needs


def _monitored(facts: Facts) -> Iterator[Hit]:
    for run in facts.of(TrainerRun):
        trainer = run.trainer
        for key, site in trainer.monitors if trainer.wrapper not in (None, Wrapper.NONE) else ():
            logs = [log for log in facts.of(Logged) if log.key == key and log.at.when.meets(run.at.when)]
            when = any_of(log.at.when for log in logs)
            if logs and not when.on(Rank.PEER).possible:
                yield Hit(
                    "monitor", logs[0].at, {"key": key, "who": who(when)}, notes=((site, "it is monitored here"),)
                )
