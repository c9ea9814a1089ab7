"""The weights, optimizers, scalers and other modules with which the first resumed step starts."""

from __future__ import annotations

import itertools
from dataclasses import replace

from fsdplint.rehearsal.comparing.pairing import Pair, differing, shown, some
from fsdplint.rehearsal.outcome import Fault
from fsdplint_rules.rehearsal import Part

NOT_RESTORED, OVERWRITTEN = "FSDP308", "FSDP311"


def weights(pair: Pair) -> None:
    for want, got in pair.parts("weights"):
        first = pair.resumed.steps[pair.rank][0]
        if len(want.values) != len(got.values):
            names = sorted(want.values.keys() ^ got.values.keys())
            message = f"the resumed run trains {len(got.values)} tensors, not {len(want.values)}: see {some(names)}"
            pair.result.faults.append(pair.fault("weights", NOT_RESTORED, message, certain=True))
            continue
        got = renamed(want, got)
        if pair.changes(want, want.values) or pair.at >= pair.unbroken.count:
            models = [part.name for part, _ in pair.parts("module") if _is_trained(pair, part)]
            for name in [f"`{name}`" for name in models] or ["what the optimizers train"]:
                pair.compared("weights", name)
        else:
            pair.result.notes.append("The weights never change, so they cannot show whether they were loaded.")
        if not (lost := differing(want, got)):
            continue
        entering = renamed(want, replace(got, values=first.entering))
        if len(lost) == len(want.values):
            subject, plural = "the weights", True
        else:
            subject, plural = some(lost), len(lost) > 1
        if not set(lost) & set(differing(want, entering)):
            flags = attributes(pair)
            message = f"{subject} {'are' if plural else 'is'} restored, and then overwritten in the first forward"
            message += f", where {flags[0]}" if flags else ""
            pair.result.faults.append(pair.fault("weights", OVERWRITTEN, message, certain=True))
            continue
        origin = pair.origin(want, got, lost)
        message = f"{subject} {pair.describe(origin, plural)}"
        code, verb = NOT_RESTORED, "are" if plural else "is"
        rounded = pair.steps[0][0].rounded if pair.steps else {}
        if half := next((half for half, digest in rounded.items() if digest in map(got.values.get, lost)), None):
            message = f"{subject} {verb} rounded to {half} on the way through the checkpoint"
        elif origin is None and (holder := _holder(pair, got)):
            code, message = OVERWRITTEN, f"{subject} {verb} not restored, but taken from `{holder}`"
        elif origin is None:
            message = f"{subject} {verb} not as at any step of the unbroken run"
        is_unknown = origin is None and not half and code == NOT_RESTORED
        pair.result.faults.append(pair.fault("weights", code, message, certain=True, unknown=is_unknown))


def renamed(want: Part, got: Part) -> Part:
    """The path that resumes may hold the model in another variable."""
    if want.values.keys() == got.values.keys() or len(want.values) != len(got.values):
        return got
    return replace(got, values=dict(zip(want.values, got.values.values(), strict=True)))


def _holder(pair: Pair, got: Part) -> str | None:
    """Another module of the unbroken run, such as an average, that has these weights."""
    digests = set(got.values.values())
    parts = pair.unbroken.parts(pair.rank, pair.at)
    return next((part.name for part in parts if part.role == "module" and digests <= set(part.values.values())), None)


def optimizers(pair: Pair) -> None:
    for want, got in pair.parts("optimizer"):
        name = _titled(want)
        if not want.values:
            pair.result.notes += [] if any(pair.history(want)) else [f"{name} keeps no state, so none was compared."]
            continue
        pair.compared("optimizer", name)
        lost = [key for key, value in want.values.items() if got.values.get(key) != value]
        if not lost:
            continue
        if not got.values.keys() - {"step"} >= want.values.keys() - {"step"} and not got.values.keys() & set(lost) - {
            "step"
        }:
            zeroed = [key for key in lost if key not in got.values]
            message = f"{name} starts afresh: {some(zeroed, 3)} {'are' if len(zeroed) > 1 else 'is'} lost"
        elif lost == ["step"]:
            message = f"{name} has counted {shown(got.values.get('step', 0))} steps, not {shown(want.values['step'])}"
        else:
            message = f"{some(lost, 3)} of {name} {pair.describe(pair.origin(want, got, lost), len(lost) > 1)}"
        pair.result.faults.append(pair.fault("optimizer", NOT_RESTORED, message, certain=True))


def scalers(pair: Pair) -> None:
    for want, got in pair.parts("scaler"):
        if want.values:
            pair.compared("scaler", f"`{want.name}`")
        if lost := differing(want, got):
            changes = ", and ".join(f"its {k} is {shown(got.values[k])}, not {shown(want.values[k])}" for k in lost)
            message = f"`{want.name}` is not restored: {changes}"
            pair.result.faults.append(pair.fault("scaler", NOT_RESTORED, message, certain=True))


def modules(pair: Pair) -> None:
    told: set[str] = set()
    copies: list[Part] = []
    for want, got in itertools.chain(pair.parts("module"), pair.parts("buffers"), pair.parts("copy")):
        is_trained = _is_trained(pair, want)
        is_alias = any(want.values == each.values and pair.history(want) == pair.history(each) for each in copies)
        if not want.values or (want.role == "copy" and (is_alias or not _is_kept_up(pair, want))):
            continue
        copies += [want] if want.role == "copy" else []
        pair.compared(
            "module",
            f"the {'buffers' if want.role == 'buffers' else 'rest'} of `{want.name}`"
            if is_trained
            else f"`{want.name}`",
        )
        lost = differing(want, got)
        if not lost or want.name in told or (is_trained and pair.result.has("weights")) or not pair.lasts(want, lost):
            continue
        origin = pair.origin(want, got, lost)
        inner = _common_path(lost) if want.role != "copy" else ""
        subject = f"`{want.name}.{inner}`" if inner and (is_trained or len(lost) < len(want.values)) else _titled(want)
        if is_trained and not inner:
            subject = some([f"{want.name}.{key}" for key in lost])
        message = f"{subject} {pair.describe(origin, is_trained and not inner)}"
        fault = pair.fault("module", NOT_RESTORED, message, certain=True, unknown=origin is None)
        # Replicas drift apart in their statistics, and checkpoints hold one rank's. What is constant may go unused.
        is_replica = origin is not None and origin[1] == pair.at and (want.role == "buffers" or _is_replicated(pair))
        if is_replica or not pair.changes(want, lost):
            pair.result.suspects.append(fault)
        else:
            told.add(want.name)
            pair.result.faults.append(fault)


def drifting(pair: Pair, offset: int) -> Fault | None:
    """A module that was restored, and is updated otherwise although all weights are still right."""
    for role in ("module", "buffers", "copy"):
        started = {want.name for want, got in pair.parts(role) if not differing(want, got)}
        for want, got in pair.parts(role, offset):
            if want.name in started and differing(want, got) and (role != "copy" or _is_kept_up(pair, want)):
                flags = [flag for flag in attributes(pair) if flag.startswith(f"`{want.name.partition('.')[0]}.")]
                message = f"{_titled(want)} is restored, but then updated otherwise" + "".join(
                    f"; {f}" for f in flags[:2]
                )
                return pair.fault("module", NOT_RESTORED, message)
    return None


def attributes(pair: Pair, offset: int = 0) -> list[str]:
    """The plain attributes that differ, in words."""
    found = [(want, got, key) for want, got in pair.parts("attributes", offset) for key in differing(want, got)]
    return [
        f"`{want.name}.{key}` "
        + (
            "differs"
            if isinstance(want.values[key], str)
            else f"is {shown(got.values[key])}, not {shown(want.values[key])}"
        )
        for want, got, key in found
    ]


def starts_afresh(pair: Pair) -> bool:
    first, again = pair.unbroken.steps[pair.rank][0], pair.resumed.steps[pair.rank][0]
    states = [
        [list(p.values.values()) for p in step.parts if p.role in ("weights", "optimizer")] for step in (first, again)
    ]
    return states[0] == states[1] and first.inputs == again.inputs and pair.result.has("weights", "optimizer")


def _is_trained(pair: Pair, module: Part) -> bool:
    return any(key.startswith(f"{module.name}.") for want, _ in pair.parts("weights") for key in want.values)


def _is_replicated(pair: Pair) -> bool:
    weights = [
        part for rank in pair.unbroken.steps for part in pair.unbroken.parts(rank, pair.at) if part.role == "weights"
    ]
    return all(part == weights[0] for part in weights)


def _is_kept_up(pair: Pair, copy: Part) -> bool:
    """An average changes between saves. A state dict that a save left behind changes only with the next save."""
    changes = enumerate(itertools.pairwise(pair.history(copy)), 1)
    between = [(before, after) for step, (before, after) in changes if step not in pair.unbroken.saved_after]
    return not between or any(before and after and before != after for before, after in between)


def _titled(part: Part) -> str:
    return f"`{part.name}`" + (f" ({part.kind})" if part.kind and part.kind != part.name else "")


def _common_path(keys: list[str]) -> str:
    columns = zip(*(key.split(".") for key in keys), strict=False)
    return ".".join(column[0] for column in itertools.takewhile(lambda column: len(set(column)) == 1, columns))
