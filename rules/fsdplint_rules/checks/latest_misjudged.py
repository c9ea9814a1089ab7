from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Load, Save, Sink
from fsdplint_rules.facts.resumes import Lookup, Progress
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Part, Replace, SetKeyword
from fsdplint_rules.listings import writers

_BY_NUMBER = r'lambda name: [int(part) if part.isdecimal() else part for part in {{re.split}}(r"(\d+)", str(name))]'


def check(facts: Facts) -> Iterator[Hit]:
    for lookup in facts.of(Lookup):
        if lookup.order is None or lookup.used is None:
            continue
        saves, assumptions = writers(facts, lookup)
        numbered = [(save, each) for save in saves for each in _numbers(facts, save)]
        wrong = [save.at.site for save, each in numbered if lookup.order == "listing" or not each.padded]
        # The Trainer names its folders `checkpoint-500`.
        by_trainer = any(load.id == lookup.load and load.sink is Sink.TRANSFORMERS for load in facts.of(Load))
        if wrong or (by_trainer and not saves):
            notes = (
                (lookup.used.site, "the choice is used here"),
                *((site, "the checkpoints are numbered here") for site in wrong),
            )
            message = f"{lookup.order}-deletes" if lookup.deletes else lookup.order
            yield Hit(message, lookup.at, notes=notes, fix=_by_number(lookup), assumptions=assumptions if wrong else ())


def _numbers(facts: Facts, save: Save) -> list[Progress]:
    """The first number in a name decides its place, and beside a time it is not known which is first."""
    name = save.final.text.rpartition("/")[2] if save.final and save.final.unstable == "clock" else ""
    if name.count("{") > 1:
        return []
    return [each for each in facts.of(Progress) if each.at is save.at and each.keys is None][:1]


def _by_number(lookup: Lookup) -> Fix | None:
    site, message = lookup.at.site, "Sort by the numbers in the names; the program may then pick another checkpoint"
    if site is None:
        return None
    if lookup.order == "text":
        return Fix(message, (SetKeyword(site, "key", _BY_NUMBER),))
    return Fix(message, (Replace(Part(site), f"sorted({{0}}, key={_BY_NUMBER})", (Part(site),)),))
