from collections.abc import Iterator

from fsdplint_rules.facts import Facts, KeyRead
from fsdplint_rules.facts.resumes import Lookup, ModelOnly, Swallowed, Unengaged
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Part, Replace, SetKeyword
from fsdplint_rules.repairs.parts import first_of
from fsdplint_rules.resuming import resumes

_RESUMES = "; a job that was started again now goes on where it stopped"


def check(facts: Facts) -> Iterator[Hit]:
    for lookup in facts.of(Lookup):
        if lookup.ignored_by is not None:
            notes = (
                (lookup.at.site, "the newest checkpoint is looked up here"),
                *((call, "by this call") for call in lookup.at.chain[-1:]),
            )
            yield Hit("found", lookup.at, site=lookup.ignored_by, notes=notes, warning=True, fix=_pass_found(lookup))
    for event in facts.of(Unengaged):
        notes = ((event.at.site, "the option is declared here"), (event.weights_at, "it only loads weights here"))
        message = "weights" if event.weights_at else "argument" if event.run else "unused"
        values = {"option": event.option}
        yield Hit(message, event.at, values, event.run, notes, warning=True, fix=_pass_option(event))
    for only in facts.of(ModelOnly):
        turn_off = Replace(Part(only.setting, ("literal",)), "False") if only.setting else None
        fix = Fix("Save the whole state; checkpoints grow", (turn_off,)) if turn_off else None
        yield Hit("model-only", only.at, notes=((only.setting, "`save_only_model` is set here"),), fix=fix)
    for run in resumes(facts):
        for handler in facts.of(Swallowed):
            if handler.load == run.load.id and handler.any_error and _starts_over(facts, handler):
                notes = ((run.load.at.site, "this load can fail"), *run.notes())
                yield Hit("swallowed", run.at, site=handler.at.site, notes=notes, warning=True)


def _starts_over(facts: Facts, handler: Swallowed) -> bool:
    """A program that reads an entry even after the handler has run has another source for it, or fails there."""
    later = (read for read in facts.of(KeyRead) if read.load == handler.load and read.at.order > handler.at.order)
    return handler.gives_up and (handler.leaves or not any(handler.at.when.implies(read.at.when) for read in later))


def _pass_found(lookup: Lookup) -> Fix | None:
    """Only a library's lookup is known to give a path, or None."""
    if lookup.at.site is None or lookup.ignored_by is None or lookup.taken is not None:
        return None
    ways = (("target", "name"), ("parent", "target", "name"))
    calls = (
        SetKeyword(lookup.ignored_by, "resume_from_checkpoint", "{0}", (Part(lookup.at.site, way),)) for way in ways
    )
    return Fix(f"Pass the checkpoint to `train`{_RESUMES}", (first_of(*calls),))


def _pass_option(event: Unengaged) -> Fix | None:
    if event.run is None or event.value is None:
        return None
    keyword = "ckpt_path" if event.weights_at else "resume_from_checkpoint"
    return Fix(
        f"Pass it as `{keyword}`{_RESUMES}", (SetKeyword(event.run, keyword, "{0}", (Part(event.value, ("name",)),)),)
    )
