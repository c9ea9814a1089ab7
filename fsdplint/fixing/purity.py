"""What a call can be trusted not to do. It is in `calls.yaml`, or its body is in the file, or it may do anything.

Each function takes a node of the tree, or new code with the node `at` which it will stand.
"""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import libcst as cst
import yaml

from fsdplint.fixing import callees, collectives, nodes, scopes
from fsdplint.fixing.tree import Tree

At = cst.CSTNode | None


class Kind(enum.IntEnum):
    """Each may do more than the one before."""

    UNIFORM = enum.auto()  # it changes nothing, and brings in no value that differs by rank
    COMPUTES = enum.auto()  # its result follows from its arguments, which are the rank's own tensors as a rule
    GATHERS = enum.auto()  # it may communicate, but only to compute its result
    MODE = enum.auto()  # a context that changes how its body computes, which any rank can enter at any time
    LOGS = enum.auto()  # it prints, or reads what only this rank has
    TIMED = enum.auto()  # it reads the clock or frees memory, so slow or large work must stay on its side of it
    FILES = enum.auto()
    RESOURCE = enum.auto()  # a context that has no bearing on a gather
    UNKNOWN = enum.auto()


# These copy a tensor, but change a module.
CASTS = frozenset({"bfloat16", "cpu", "cuda", "double", "float", "half", "to"})
_OF_MODULES = frozenset({"state_dict", "parameters", "named_parameters", "save_pretrained", "eval", "module"})
_OF_THE_JOB = frozenset({"get_world_size", "is_available", "is_initialized"})
_LOADERS = frozenset(
    {"json.load", "omegaconf.OmegaConf.load", "tomllib.load", "torch.load", "yaml.load", "yaml.safe_load"}
)
_PARSERS = frozenset({"parse_args", "parse_args_into_dataclasses", "parse_known_args"})
# Only ever a reason to offer no fix where an unsafe one could be built.
_WEIGHTS = re.compile(r"(^|_)(ema|swa|opt|optim|optimizer|average|shadow|swap|parameters)(_|$)|^\w*[a-z]_$", re.I)


def kind(tree: Tree, call: cst.CSTNode, at: At = None, skipped: Collection[cst.CSTNode] = ()) -> Kind:
    if not isinstance(call, cst.Call):
        return Kind.UNKNOWN
    own = callees.bodies(tree, call, at)
    known = Kind.LOGS if own else _listed(tree, call, at)  # a function may read variables that only this rank has
    if not own and known is not Kind.UNKNOWN and _is_method(tree, call, at):
        own = callees.methods(tree, nodes.callee(call))
    return max([known, *(_of_body(tree, each, {*skipped, each}) for each in own if each not in skipped)])


def effects(tree: Tree, code: cst.CSTNode, skipped: Collection[cst.CSTNode] = ()) -> set[Kind]:
    """What statements do, apart from the `skipped` nodes and from assigning variables and attributes of `self`."""
    found = {Kind.UNIFORM}
    if _module_casts(code) or not all(_is_own(tree, each) for each in nodes.targets(code)):
        found.add(Kind.UNKNOWN)
    for node in nodes.walk(code, lambda each: each not in skipped and not isinstance(each, nodes.DEFINITIONS)):
        if isinstance(node, cst.Call) and node not in skipped:
            found.add(kind(tree, node, skipped=skipped))
        elif isinstance(node, cst.Del) or (isinstance(node, cst.Assign) and nodes.is_none(node.value)):
            found.add(Kind.TIMED)
        elif isinstance(node, cst.Await | cst.Yield) or (isinstance(node, cst.WithItem) and not nodes.calls(node)):
            found.add(Kind.UNKNOWN)
    return found


def is_gather(tree: Tree, call: cst.Call, at: At = None) -> bool:
    return _listed(tree, call, at) is Kind.GATHERS


def may_communicate(template: str) -> bool:
    """Whether new code names a collective. A plain `state_dict()` is one only for a sharded model."""
    return bool(re.search(r"barrier|gather|summon|clip_grad|\b[gs]et_\w*state_dict\b|optim_state_dict", template))


def is_shared(tree: Tree, call: cst.Call) -> bool:
    """It gives every rank the same result."""
    of_the_job = callees.qualified(tree, call.func).startswith("torch.") and nodes.callee(call) in _OF_THE_JOB
    return of_the_job or collectives.is_shared(tree, call)


def is_loading(tree: Tree, call: cst.Call) -> bool:
    """It reads the command line, a config or a checkpoint."""
    parses = nodes.callee(call) in _PARSERS and _is_method(tree, call) and not callees.methods(tree, nodes.callee(call))
    return parses or callees.qualified(tree, call.func) in _LOADERS


def is_optimizer(tree: Tree, call: cst.CSTNode) -> bool:
    row = callees.library().row(callees.qualified(tree, call.func)) if isinstance(call, cst.Call) else None
    return row is not None and row.effect == "optimizer"


def keeps_parameters(tree: Tree, call: cst.Call) -> bool:
    """It moves, wraps or shards a model, and so changes neither which layers it has nor which of them train."""
    name = nodes.callee(call)
    if name in ("cuda", "eval", "gradient_checkpointing_enable", "train") and _is_method(tree, call):
        return not callees.methods(tree, name)
    row = callees.library().row(callees.qualified(tree, call.func))
    return row is not None and row.effect in ("mesh", "partial", "shell", "wrap")


def reached(tree: Tree, code: cst.CSTNode) -> Iterator[cst.Call]:
    """Its calls, with those in the bodies of the file's functions in place of the calls of these."""
    pending, seen = [code], set[cst.CSTNode]()
    while pending:
        for call in nodes.calls(pending.pop()):
            own = callees.bodies(tree, call)
            pending += (each.body for each in own if each not in seen)
            seen.update(own)
            if not own:
                yield call


def trains(tree: Tree, loop: cst.CSTNode) -> bool:
    """Its rounds average gradients, so all ranks make as many."""
    return any(nodes.callee(call) == "backward" for call in reached(tree, loop))


def may_train(tree: Tree, code: cst.CSTNode) -> bool:
    unknown = (call for call in reached(tree, code) if kind(tree, call) is Kind.UNKNOWN)
    return any(not callees.is_library(tree, call) and not collectives.is_barrier(call) for call in unknown)


def is_uniform(tree: Tree, node: cst.CSTNode, at: At = None) -> bool:
    return all(kind(tree, call, at) is Kind.UNIFORM for call in nodes.calls(node))


def calls_beyond(limit: Kind, tree: Tree, node: cst.CSTNode, at: At = None) -> list[cst.Call]:
    in_place = _module_casts(node)
    return [call for call in nodes.calls(node) if call in in_place or kind(tree, call, at) > limit]


def unknown_calls(tree: Tree, node: cst.CSTNode, at: At = None) -> list[cst.Call]:
    """Those that may do more than compute a value from their arguments."""
    return calls_beyond(Kind.MODE, tree, node, at)


def acting_calls(tree: Tree, node: cst.CSTNode, at: At = None) -> list[cst.Call]:
    """Those whose order matters to more than the log. The file's own functions may read any of its variables."""
    found = calls_beyond(Kind.TIMED, tree, node, at)
    return [call for call in nodes.calls(node) if call in found or callees.bodies(tree, call, at)]


def cast_objects(node: cst.CSTNode) -> set[str]:
    """The paths of what is cast or moved, which changes it if it is a module."""
    methods = (call.func for call in nodes.calls(node) if nodes.callee(call) in CASTS)
    return {nodes.path(method.value) for method in methods if isinstance(method, cst.Attribute)} - {""}


def changes_weights(tree: Tree, statement: cst.CSTNode) -> bool:
    """It most likely does: it drives an optimizer or an average, or works on parameters in place."""
    calls = [call.func for call in calls_beyond(Kind.RESOURCE, tree, statement)]
    loops = [each.iter for each in nodes.executed(statement) if isinstance(each, cst.For)]
    return any(_WEIGHTS.search(word) for each in (*calls, *loops) for word in nodes.words(each))


@functools.cache
def _table() -> dict[str, Kind]:
    found: dict[str, Kind] = {}
    for key, entries in yaml.safe_load(Path(__file__).with_name("calls.yaml").read_bytes()).items():
        for first, *others in map(str.split, entries):
            module = first.rpartition(".")[0]
            found |= dict.fromkeys(
                [first, *(f"{module}.{each}" if module else each for each in others)], Kind[key.upper()]
            )
    return found


def _listed(tree: Tree, call: cst.Call, at: At) -> Kind:
    name, short = callees.qualified(tree, call.func, at), nodes.callee(call)
    spellings = [name, f"{name.rpartition('.')[0]}.*"]
    # Without a key, `get` is a queue's.
    if _is_method(tree, call, at) and (short != "get" or call.args):
        spellings.append(f".{short}")
    found = next((_table()[each] for each in spellings if each in _table()), Kind.UNKNOWN)
    return Kind.GATHERS if collectives.is_gather(tree, call, at) else found


def _is_method(tree: Tree, call: cst.Call, at: At = None) -> bool:
    return isinstance(call.func, cst.Attribute) and not callees.is_module(tree, call.func.value, at)


def _of_body(tree: Tree, function: cst.FunctionDef, skipped: Collection[cst.CSTNode]) -> Kind:
    outer = any(isinstance(each, cst.Global | cst.Nonlocal) for each in nodes.executed(function.body))
    if outer or any("." in each for each in nodes.writes(function.body)):
        return Kind.UNKNOWN
    found = effects(tree, function.body, skipped)
    if Kind.TIMED in found and max(found) > Kind.TIMED:
        return Kind.UNKNOWN
    return Kind.FILES if max(found) is Kind.RESOURCE else max(found)


def _is_own(tree: Tree, target: cst.CSTNode) -> bool:
    """Assigning to it changes no tensor or module, under whatever name."""
    if isinstance(target, cst.Subscript):
        held = callees.values(tree, target.value)
        displays = all(isinstance(each, cst.Dict | cst.List) for each in held)
        return bool(held) and displays and not isinstance(tree.parent(target), cst.AugAssign)
    if isinstance(target, cst.Attribute) and nodes.path(target.value) != "self":
        return False
    if not isinstance(tree.parent(target), cst.AugAssign):
        return True
    places = scopes.assignments_to(tree, target, nodes.path(target))
    assigned = filter(None, (nodes.assignment(tree.statements(each)[0]) for each in places))
    return any(isinstance(value, cst.BaseNumber) for _, value in assigned)


def _module_casts(node: cst.CSTNode) -> list[cst.CSTNode]:
    """Those whose result is dropped, or is used as a module."""
    used = (
        each.value
        for each in nodes.executed(node)
        if isinstance(each, cst.Expr) or (isinstance(each, cst.Attribute) and each.attr.value in _OF_MODULES)
    )
    return [call for call in used if isinstance(call, cst.Call) and nodes.callee(call) in CASTS]
