from collections.abc import Iterator

from fsdplint_rules.facts import Facts, How, PerRank, Shutdown, Sink, Use
from fsdplint_rules.facts.resumes import SharedGenerator
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Part, Replace
from fsdplint_rules.payloads import Stored, one_file, overlap, readers, reads_of, stored
from fsdplint_rules.preconditions import shares_a_reader
from fsdplint_rules.repairs.process_group import HAS_GROUP, RANK, with_group
from fsdplint_rules.timeline import before


def check(facts: Facts) -> Iterator[Hit]:
    for entry in stored(facts, PerRank):
        all_ranks = entry.save.collective and not entry.at.when.by_rank and facts.job.world_size != 1
        if entry.save.sink is Sink.DCP and all_ranks and entry.item.keyed_by_rank is False:
            # The loader may read a map-style dataset, in which all ranks are at the same position.
            risk = entry.value.what == "data position"
            yield entry.hit("one-key", warning=risk, fix=_key_by_rank(facts, entry), what=entry.value.what)
        elif entry.value.what == "RNG state" and one_file(facts, entry.save) and not entry.item.keyed_by_rank:
            yield from _given_to_all(facts, entry)
    for shared in facts.of(SharedGenerator):
        yield Hit("shared", shared.at, warning=True)


def _given_to_all(facts: Facts, entry: Stored[PerRank]) -> Iterator[Hit]:
    """Ranks that start from one seed lose nothing by sharing a state."""
    sets = [use for use in facts.of(Use) if use.how is How.SEED]
    seeded = next((use for use in sets if use.name == "own seed"), None)
    if seeded is None or any(use.name == "own seed" and use.at.loops for use in sets):
        return
    for found in readers(facts, entry.save):
        reads = [read for read in reads_of(facts, found.load) if overlap(read.keys, entry.item.keys)]
        for use in sets if reads or not entry.item.keys else ():
            reseeded = any(each.name == "own seed" and before(use.at, each.at) for each in sets)
            if use.name == "state" and before(found.load.at, use.at) and not use.at.when.by_rank and not reseeded:
                notes = ((entry.item.site, "one rank's state is saved here"), (seeded.at.site, "the seeds differ here"))
                yield Hit(
                    "shared", use.at, notes=notes, warning=True, cause=found.load.at.site, assumptions=found.assumptions
                )


def _key_by_rank(facts: Facts, entry: Stored[PerRank]) -> Fix | None:
    """Entries of one dict can share a line, and so a finding."""
    saved = (each for each in stored(facts, PerRank) if each.save is entry.save)
    siblings = (each for each in saved if each.item.keys[:-1] == entry.item.keys[:-1])
    keys = dict.fromkeys(key for each in siblings if each.item.keyed_by_rank is False for key in _keys(facts, each))
    ended = any(before(end.at, entry.at) for end in facts.of(Shutdown))
    if not _keys(facts, entry) or ended or shares_a_reader(facts, entry.save):
        return None
    plain, tested = (
        tuple(Replace(part, f'f"{name}_{{{rank}}}"') for part, name in keys)
        for rank in (RANK, f"{RANK} if {HAS_GROUP} else 0")
    )
    places = (entry.at, *(found.load.at for found in readers(facts, entry.save)))
    message = "Put the rank in the key; older checkpoints lack it, and a resume needs as many ranks"
    return Fix(message, (with_group(facts, places, plain, tested),))


def _keys(facts: Facts, entry: Stored[PerRank]) -> list[tuple[Part, str]]:
    """The string literals that name the entry, each with its text."""
    item = entry.item
    key = item.keys[-1] if item.keys else None
    if item.site is None or item.inside or not isinstance(key, str) or not key.isidentifier():
        return []
    parts = [Part(item.site, ("key", "string"))]  # a named constant has readers that may not be in view
    for found in readers(facts, entry.save):
        parts += [
            Part(slot.site, ("key", "string")) for slot in found.load.items if slot.keys == item.keys and slot.site
        ]
        reads = [read for read in reads_of(facts, found.load) if read.keys == item.keys]
        parts += [Part(read.at.site, ("index", "string")) for read in reads if read.at.site]
    return [(part, key) for part in parts]
