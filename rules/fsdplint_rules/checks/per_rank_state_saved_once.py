from collections.abc import Iterator

from fsdplint_rules.facts import Facts, PerRank, Sink
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Part, Replace
from fsdplint_rules.payloads import Stored, readers, reads_of, stored


def check(facts: Facts) -> Iterator[Hit]:
    for entry in stored(facts, PerRank):
        all_ranks = entry.save.collective and not entry.at.when.by_rank and facts.job.world_size != 1
        if entry.save.sink is Sink.DCP and all_ranks and entry.item.keyed_by_rank is False:
            # Ranks that draw from one distributed sampler are all at the same position.
            risk = entry.value.what == "data position"
            yield entry.hit("one-key", warning=risk, fix=_key_by_rank(facts, entry), what=entry.value.what)


def _key_by_rank(facts: Facts, entry: Stored[PerRank]) -> Fix | None:
    """Entries of one dict can share a line, and so a finding."""
    saved = (each for each in stored(facts, PerRank) if each.save is entry.save)
    siblings = (each for each in saved if each.item.keys[:-1] == entry.item.keys[:-1])
    edits = [edit for each in siblings if each.item.keyed_by_rank is False for edit in _renamings(facts, each)]
    message = "Put the rank in the key; older checkpoints lack it, and a resume needs as many ranks"
    return Fix(message, False, tuple(dict.fromkeys(edits))) if _renamings(facts, entry) else None


def _renamings(facts: Facts, entry: Stored[PerRank]) -> list[Replace]:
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
        parts += [Part(read.at.site, ("index",)) for read in reads if read.at.site]
    own_key = 'f"' + key + '_{{{torch.distributed.get_rank}}()}"'
    return [Replace(part, own_key) for part in parts]
