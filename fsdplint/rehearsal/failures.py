"""Says why a run failed: for a fault of the job's checkpoint code, or for something that the rehearsal lacks."""

from __future__ import annotations

import re
import signal
import textwrap

from fsdplint.rehearsal.options import Options
from fsdplint.rehearsal.outcome import Fault, NoVerdictError
from fsdplint.rehearsal.runs import Ending, Run
from fsdplint_rules.rehearsal import Crash, Watched

_ABSENCES = ("FSDP201", "FSDP202")
# What the other ranks and the launcher raise when a rank has died.
_ECHO = re.compile(r"Connection (closed|reset) by peer|Broken pipe|ChildFailedError|Process\w+Exception|CalledProcess")
_GPU = re.compile(r"\bCUDA\b|\bcuda\b|NCCL|NVIDIA|\bGPUs?\b|[Tt]riton|for the 'CPU' backend|not implemented for '")
_DEVICE_TEST = re.compile(r"is_cuda|\.device\b|get_backend")
_WORLD = re.compile(r"world.size|WORLD_SIZE|parallel.dims|[Mm]esh should not be bigger")
_TINY = "Give the job a tiny model, such as two layers of width 64, through its own options."
_LINES = 12


def obstacle(run: Run, options: Options, who: str = "the job") -> NoVerdictError | None:
    """What keeps a run from going on, if that is plainly no fault of its checkpoint code."""
    crash = cause(run)
    if unfit := run.unfit:
        if unfit.cause == "size":
            return NoVerdictError(f"the job is too large for this machine: {unfit.message}", _TINY)
        advice = "This is a fault in fsdplint, not in your code. Please report it."
        if unfit.cause == "environment":
            return NoVerdictError(f"the rehearsal cannot patch the job's torch: {unfit.message}", advice)
        return NoVerdictError("a step could not be recorded", advice, output=tuple(unfit.message.splitlines()))
    if run.ending is Ending.TIMED_OUT:
        reason = f"{who} took over {options.timeout:g} seconds, in which it made {run.count} steps"
        return NoVerdictError(reason, f"{_TINY} Or raise --timeout.", output=tail(run))
    if run.ending is not Ending.CRASHED:
        return None
    if crash is None:
        is_misuse = run.status == 2 and not run.count and "usage:" in run.output.lower()
        is_misuse |= not run.count and "error: unrecognized arguments" in run.output
        advice = "Check the arguments, and those of --resume-args."
        return NoVerdictError(f"{who} refuses its command line", advice, output=tail(run)) if is_misuse else None
    if "MemoryError" in crash.lineage or "can't allocate memory" in crash.message:
        return NoVerdictError(f"the job is too large for this machine: {_error(crash)}", _TINY, crash.site)
    if advice := _lack(run, crash):
        return NoVerdictError(f"{who} fails with {_error(crash)}", advice, crash.site, tail(run))
    return None


def _lack(run: Run, crash: Crash) -> str:
    text = f"{crash.error} {crash.message}"
    if "StubCalledError" in crash.lineage:
        return "A stub cannot run. Choose the job's plain PyTorch path for this, such as `sdpa` attention."
    if crash.missing and "ModuleNotFoundError" in crash.lineage:
        package = crash.missing.partition(".")[0]
        return f"Install `{package}`. If only a GPU needs it, pass `--stub {package}`."
    if run.refused and re.search("Read-only|Permission denied|cannot be opened|does not exist", text):
        return f"The job may not write to {run.refused[-1]}. Give it a path within the current folder instead."
    if (run.blocked and re.search("Connect|gaierror|URLError", " ".join(crash.lineage))) or "offline" in text.lower():
        host = f", so not {run.blocked[-1]}" if run.blocked else ""
        return f"A rehearsal reaches no other host{host}. Download what the job needs first, or switch its tracker off."
    if _GPU.search(text) and "out of memory" not in text:
        return "This needs a real GPU. Switch it off through the job's options; if only an import fails, try --stub."
    if _DEVICE_TEST.search(crash.line) and crash.error in ("AssertionError", "ValueError"):
        return "In a rehearsal each tensor says that it is on the CPU, and each group that it uses gloo."
    return ""


def unexplained(run: Run, options: Options) -> NoVerdictError:
    """For a first run that fails outside its saves."""
    crash, where = cause(run), f"after step {run.number(run.count)}" if run.count else "before its first step"
    if run.ending in (Ending.HUNG, Ending.IDLE):
        site = next((stall.site for stall in run.stalls.values()), "")
        advice = f"It may wait for more than {options.ranks} ranks, for a host or for input. See --ranks."
        return NoVerdictError(f"the job stands still {where}", advice, site, tail(run))
    advice = "See whether the command works without fsdplint. `--keep DIR` keeps its whole output."
    if crash and "FileNotFoundError" in crash.lineage:
        advice = "The job lacks its data. Make a small sample of it; if it is there already, pass `--link PATH`."
    elif crash and _WORLD.search(f"{crash.message} {crash.line}"):
        advice = f"The job is given {options.ranks} ranks. Lower its parallel degrees, or pass --ranks."
    reason = f"the job fails {where} with {_error(crash) if crash else _status(run)}"
    return NoVerdictError(reason, advice, crash.site if crash else "", tail(run))


def is_at_checkpoint(run: Run) -> bool:
    """Whether a first run failed in its checkpoint code."""
    crash = cause(run)
    if _named(run, crash):
        return True
    within = [crash.within] if crash else [stall.within for stall in run.stalls.values()]
    return bool(run.count and (any(within) or run.ending is Ending.HUNG))


def fault(run: Run, done: int, resumed: bool) -> Fault:
    """`done` is the job's count of steps at that point."""
    crash = cause(run)
    named = _named(run, crash)
    who = "the resumed run" if resumed else "the job"
    where = f"after step {done}" if run.count else "before its first step"
    # Under gloo a rank that waits in vain fails when the other exits. Under NCCL it waits on.
    if run.ending is not Ending.CRASHED or (named and named.code in _ABSENCES):
        stalls = sorted(run.stalls.values(), key=lambda stall: stall.rank)
        waits = "; ".join(f"rank {stall.rank} waits at {stall.site}" for stall in stalls) or "no rank does anything"
        ranks = tuple(stall.rank for stall in stalls) or tuple(sorted({each.rank for each in run.crashes}))
        site = named.site if named else next((stall.site for stall in stalls), "")
        message = f"{who} hangs {where}: {named.message if named else waits}"
        code = named.code if named else _ABSENCES[0] if run.ending is Ending.HUNG else None
        return Fault("hang", code, ranks, done, message, site, certain=True)
    within = {"save": " in a save", "load": " in a load"}.get(crash.within if crash else "", "")
    message = f"{who} fails{within} {where} with {_error(crash) if crash else _status(run)}"
    code = named.code if named else "FSDP312" if resumed and not run.count else None
    ranks = tuple(sorted({each.rank for each in run.crashes if crash and each.site == crash.site}))
    message += f". {named.message}" if named else ""
    return Fault("crash", code, ranks, done, message, crash.site if crash else "", "", tail(run), certain=True)


def cause(run: Run) -> Crash | None:
    own = (crash for crash in run.crashes if not _ECHO.search(f"{crash.error} {crash.message}"))
    return next(own, None) if run.ending is Ending.CRASHED else None


def tail(run: Run) -> tuple[str, ...]:
    """The job's output up to the error that ended it. What follows is the launcher's."""
    lines = [line.rpartition("\r")[2].rstrip() for line in run.output.split("\n") if line.strip()]
    crash = cause(run)
    marks = (
        [f"{crash.error}:", crash.error] if crash else ["error: ", "Fatal Python error", "torch/distributed/elastic"]
    )
    ends = (index + 1 for mark in marks for index, line in enumerate(lines) if mark in line and "raise " not in line)
    return tuple(line[:300] for line in lines[: next(ends, len(lines))][-_LINES:])


def _named(run: Run, crash: Crash | None) -> Watched | None:
    """The finding of `watch()` that explains the failure."""
    if crash is None:
        return next((each for each in run.watched if each.code in _ABSENCES), None)
    at_site = (each for each in reversed(run.watched) if each.site == crash.site)
    return next(at_site, None) or next((each for each in run.watched if each.code in _ABSENCES), None)


def _error(crash: Crash) -> str:
    return f"{crash.error}: {textwrap.shorten(crash.message, 200, placeholder=' [...]')}".rstrip(":. ")


def _status(run: Run) -> str:
    status = run.status or 0
    return f"exit status {status}" if status >= 0 else f"the signal {signal.Signals(-status).name}"
