"""What the saves of a resumed run show of the resume."""

from __future__ import annotations

import ast
import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.facts import Event, FileOp, Item, Model, Optimizer, Path, Save, Sink, State, Step
from fsdplint_rules.facts.resumes import Best, Progress, Swallowed
from fsdplint_rules.places import Site
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.watch import frames, source, variables
from fsdplint_runtime.watch.probes import Call, at
from fsdplint_runtime.watch.resumes import contents, position
from fsdplint_runtime.watch.resumes.contents import Keys, Kind, Standing
from fsdplint_runtime.watch.resumes.run import LOAD, Run

Numbers = dict[Keys, int | float]
_TESTS_A_FILE = {"exists", "isfile", "is_file", "isdir", "is_dir"}
_KEEPS_A_COPY = re.compile(r"copy(2|file|tree)?|link|hardlink_to")


def progress(run: Run, call: Call, path: str, numbers: Numbers) -> list[Event]:
    """How the saved number follows the loop's variable, and where in the round the save lies."""
    found, optimizer = run.position, run.optimizer()
    loop = found.counter.loop if found and found.counter.governs else None
    if not found or not found.keys or not loop or not optimizer or type(saved := numbers.get(found.keys)) is not int:
        return []
    # Another series of files, such as the best ones, may number its rounds in another way.
    if _series(path) not in map(_series, (found.read.path, os.path.realpath(found.read.path))):
        return []
    now = position.round_of(call.user, loop)
    steps, saves = source.loop_ids(run.chain), source.loop_ids(call.chain)
    if now is None or not set(steps[steps.index(loop.id) + 1 :]).isdisjoint(saves):
        return []
    after = source.comes_before(run.chain, call.chain)
    count = Standing.of(optimizer.param_groups, optimizer.state).count
    if abs(saved - now) > 1 or not _ended_a_round(run, numbers, count, now - found.counter.value + after):
        return []
    events = run.events(keys=found.keys, offset=found.counter.value - found.saved, counter=loop.id, governs=True)
    step = Step(run.at(run.chain), Optimizer(id(optimizer)))
    where = run.at(call.chain)
    where = where if after else replace(where, order=step.at.order - 1)
    return [*events, step, Progress(where, loop.id, saved - now, found.keys)]


def _series(path: str) -> str:
    return re.sub(r"\..*|[\d_-]+|te?mp", "", os.path.basename(path))


def _ended_a_round(run: Run, numbers: Numbers, count: int | None, rounds: int) -> bool:
    """Whether the loaded checkpoint came from this place too. Another save, within an epoch, resumes by other rules."""
    assert run.position
    loaded, before = run.position.read.numbers, run.standing.count
    others = [(old, numbers.get(keys)) for keys, old in loaded.items() if keys != run.position.keys]
    moved = [(old, new) for old, new in others if isinstance(old, int) and old != new]
    if numbers.keys() != loaded.keys() or rounds < 1:
        return False
    if not before or count is None:
        return not moved
    per_round, rest = divmod(count - before, rounds)
    in_step = all(new is not None and new * before == old * count for old, new in moved)
    return per_round > 0 and not rest and before % per_round == 0 and in_step


def best(run: Run, call: Call, path: str, numbers: Numbers) -> list[Event]:
    """The checkpoint is replaced as the best so far, by one that is worse by the program's own comparison."""
    if not run.position or not path.startswith(run.main.path):
        return []
    for frame in frames.users(call.user):
        site = frames.site_of(frame)
        for test, metric, lower_wins in _comparisons(site):
            value = variables.number(frame, metric)
            olds = [run.main.numbers.get(keys) for keys, new in numbers.items() if new == value]
            for old in (old for old in olds if isinstance(old, float) and isinstance(value, float)):
                if math.isfinite(old) and old != value and (old < value) == lower_wins:  # type: ignore[operator]
                    where = replace(run.at(call.chain), site=frames.site_at(site.file, test.lineno))
                    return [*run.events(), Best(replace(where, order=at(None).order), call.site)]
    return []


def _comparisons(site: Site) -> Iterator[tuple[ast.Compare, ast.expr, bool]]:
    """Each `if metric < best:` around a line, whose body sets `best = metric`."""
    for node in source.around(site):
        test = node.test if isinstance(node, ast.If) and source.in_body(node, site) else None
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            statements = {ast.unparse(each) for each in ast.walk(node) if isinstance(each, ast.Assign)}
            less = isinstance(test.ops[0], ast.Lt | ast.LtE)
            left, right = test.left, test.comparators[0]
            for metric, record, lower_wins in ((left, right, less), (right, left, not less)):
                if f"{ast.unparse(record)} = {ast.unparse(metric)}" in statements:
                    yield test, metric, lower_wins


def averages(run: Run, call: Call, payload: object) -> list[Event]:
    """A second set of the model's weights, which the run saves again and never loaded."""
    weights = run.main.of(Kind.WEIGHTS)
    taken = [entry.names for entry in weights if entry.taken]
    again = {keys for keys, value in contents.parts(payload) if contents.kind_of(value) is Kind.WEIGHTS}
    spare = [entry for entry in weights if not entry.taken and entry.keys in again and entry.names in taken]
    if not run.position or not run.main.by_user or not spare or run.mentions.reads_any(run.main.at.site):
        return []
    loop = run.position.counter.loop
    if loop and "load_state_dict" in source.names_in(loop.node):  # a target network is set anew as the run goes on
        return []
    # Each copy is named apart from the model, so a line that could read one names it too.
    unread = (entry for entry in spare if not any(run.mentions.reads((key,)) for key in entry.keys))
    items = tuple(Item(State(0, Model(id(each), copy=True)), spell(each.keys), each.keys) for each in unread)
    return [*run.events(), Save(run.at(call.chain), Sink.TORCH, items)]


def in_place(run: Run, call: Call, path: str) -> list[Event]:
    """The run writes over the very file that it resumed from."""
    read = run.main
    if path != read.path or not os.path.exists(path) or not run.position:
        return []
    loading, saving = ({*map(_function_names, chain[-2:])} for chain in (read.chain, call.chain))
    events = [*run.events(), Step(run.at(run.chain), Optimizer(0))]
    if set(source.handlers_of(read.chain)) - set(source.handlers_of(run.chain)):  # it may fall back on an older file
        events.append(Swallowed(read.at, LOAD, gives_up=False))
    if any(names & _TESTS_A_FILE for names in loading):
        events.append(FileOp(read.at, "test", Path(path)))
    if any(_KEEPS_A_COPY.fullmatch(name) for names in saving for name in names):
        events.append(FileOp(at(None), "write", Path(f"{path}.copy"), source=Path(path)))
    return [*events, Save(run.at(call.chain), Sink.TORCH, path=Path(path))]


def _function_names(site: Site) -> frozenset[str]:
    return frozenset(source.names_in(source.around(site)[0]))
