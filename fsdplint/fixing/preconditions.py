"""What the source text must show for a fix to be safe; the rules' `preconditions.py` has what the facts must show.

Each check yields what else may change, which makes the fix unsafe, or raises `Unfit` where the new code would break.
An intent of a kind that has no check here is unsafe.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import libcst as cst

from fsdplint.fixing import (
    callees,
    callers,
    failures,
    guards,
    hoistable,
    lifetimes,
    nodes,
    parts,
    purity,
    scopes,
    weights,
)
from fsdplint.fixing.agreement import Agreement, Ranks
from fsdplint.fixing.callers import Calls
from fsdplint.fixing.draft import Draft, Move
from fsdplint.fixing.hoistable import Lift
from fsdplint.fixing.nodes import expect, require
from fsdplint.fixing.purity import Kind
from fsdplint.fixing.scopes import Place
from fsdplint.fixing.tree import Tree
from fsdplint_rules import intents
from fsdplint_rules.intents import Intent, Route, site_of
from fsdplint_rules.places import Site

Doubts = Iterator[str]

# Only ever tells an unsafe fix from none.
_NO_MODEL = re.compile(r"optim|(^|[._])opt($|_)|sched|loader|data|(^|_)dl($|_)")
_PASS_ON = ("itertools.chain", "builtins.dict", "builtins.filter", "builtins.list")
_ASK_THE_CLASS = ("enumerate", "isinstance", "iter", "len", "list", "reversed", "tuple", "type", "zip")
_MODULE_ATTRIBUTES = frozenset(
    {"apply", "buffers", "children", "cpu", "cuda", "eval", "forward", "load_state_dict", "modules", "named_modules"}
    | {"named_parameters", "parameters", "requires_grad_", "state_dict", "to", "train", "training", "zero_grad"}
)


def doubts(draft: Draft, chosen: Sequence[Intent], routes: Sequence[Route]) -> Doubts:
    """For a fix whose edits are in the draft."""
    for intent in chosen:  # first, since a message has room for only a few
        if _makes_ranks_meet(draft, intent):
            yield from _after_failure(draft, intent, routes)
    for intent in chosen:
        yield from _CHECKS.get(type(intent), _unchecked)(draft, intent)
        if served := getattr(intent, "collective", None):
            own = [route for route in routes if route.site == served.site] or [Route(served.site, served.chain)]
            yield from (doubt for route in own for doubt in _new_collective(draft, intent, route))
        elif purity.may_communicate(getattr(intent, "template", "")):
            yield "every rank must get here"
    for lift in draft.lifts:
        yield from _lift(draft, lift)
        scope = lift.tree.scope(lift.node)
        own = [each for each in routes if each.site and _scope_of(draft, each.site) is scope] or [Route(None)]
        yield from (doubt for route in own for doubt in _lifted_collective(draft, lift, route))
    for move in draft.moves:
        yield from _move(move)
    yield from draft.doubts


def _makes_ranks_meet(draft: Draft, intent: Intent) -> bool:
    call = draft.find(intent.target.site)[1] if isinstance(intent, intents.Replace) else None
    if isinstance(call, cst.Call) and nodes.callee(call) in ("get_state_dict", "save_model"):
        return True  # these gather once they are given the wrapper
    return (
        isinstance(intent, intents.Hoist | intents.AssignBack)
        or getattr(intent, "collective", None) is not None
        or purity.may_communicate(getattr(intent, "template", ""))
    )


def _after_failure(draft: Draft, intent: Intent, routes: Sequence[Route]) -> Doubts:
    """No rank gets to the new code on its own, by an error or a signal, and none is kept from it."""
    served = getattr(intent, "collective", None)
    own = (route for route in routes if route.site == (served.site if served else site_of(intent)))
    sites = [site_of(intent), *(served.chain if served else ()), *(call for route in own for call in route.calls)]
    places = [draft.find(site) for site in dict.fromkeys(sites)]
    for way in islice(failures.ways_in(places), 1):
        yield f"a rank that fails alone gets here through {way}, and the job then hangs"
    for place in places:
        yield from failures.obstacles(*place)


def _scope_of(draft: Draft, site: Site) -> cst.CSTNode:
    tree, node = draft.find(site)
    return tree.scope(node)


def _unchecked(draft: Draft, intent: Intent) -> Doubts:
    yield "other code may rely on what it changes"


def _nothing(draft: Draft, intent: Intent) -> Doubts:
    """Its builder refuses every shape in which it would change more, or records a lift or a move."""
    return iter(())


def _require(draft: Draft, intent: intents.Require) -> Doubts:
    try:
        parts.resolve(draft, intent.part)
    except nodes.Unfit:
        yield intent.otherwise


def _replace(draft: Draft, intent: intents.Replace) -> Doubts:
    tree, node = parts.resolve(draft, intent.target)
    used = [part for index, part in enumerate(intent.parts) if f"{{{index}}}" in intent.template]
    kept = [each for part in used for each in parts.covered(draft, part, Place(tree, node))]
    if isinstance(node, cst.Call) and node not in kept and any(tree.holds(node, each) for each in kept):
        # No argument is lost.
        require(all(any(tree.holds(arg, each) for each in kept) for arg in node.args))
    if node in kept and (dotted := nodes.path(node)):
        # Under `hasattr` or `isinstance`, and in a loop over things, one name stands for objects of several types.
        asked = (call for test in guards.tests_over(tree, node) for call in nodes.calls(test.node))
        require(
            not any(nodes.callee(call) in ("hasattr", "isinstance") and dotted in nodes.handed(call) for call in asked)
        )
    return iter(())


def _set_keyword(draft: Draft, intent: intents.SetKeyword) -> Doubts:
    call = expect(draft.find(intent.call)[1], cst.Call)
    if given := nodes.keyword(call, intent.name):
        require(nodes.is_literal(given.value))  # anything else is somebody's choice
    elif any(arg.star for arg in call.args):
        yield f"the `*` arguments must not hold `{intent.name}`"


def _insert(draft: Draft, intent: intents.Insert | intents.Enclose) -> Doubts:
    place = Place(*draft.find(intent.anchor))
    for index, part in enumerate(intent.parts):
        copied = parts.covered(draft, part, place) if f"{{{index}}}" in intent.template else []
        if any(purity.unknown_calls(place.tree, each, place.node) for each in copied if each not in draft.replaced):
            yield "it repeats a call"


def _assign_back(draft: Draft, intent: intents.AssignBack) -> Doubts:
    tree, node = draft.find(intent.call)
    given = [arg.value for arg in expect(node, cst.Call).args if not arg.keyword]
    names = [nodes.path(each) for each in given if not _holds_an_optimizer(tree, each)]
    models = [name for name in names if len(names) == 1 or not _NO_MODEL.search(name)]
    scope = tree.scope(node)
    code = list(tree.everything(None if any("." in name for name in models) else scope))

    def is_later(each: cst.CSTNode) -> bool:
        return tree.scope(each) is not scope or tree.start(each) > tree.start(node)

    containers = (each for each in map(_as_container, code) if each and nodes.path(each) in models)
    require(not any(map(is_later, containers)))  # a wrapper has no layers by number
    read = (each for each in code if isinstance(each, cst.Attribute) and nodes.path(each.value) in models)
    uses = list(filter(is_later, read))
    own = [each for each in uses if each.attr.value not in _MODULE_ATTRIBUTES]
    require(not (intent.hides and own))
    if len(names) != 1:
        yield "a prepared loader is split among the ranks, and a prepared scheduler steps once for each"
    if any(isinstance(tree.parent(each), cst.Call | cst.AssignTarget | cst.AugAssign) for each in own):
        yield "the model's own methods are then called, and its attributes set, on the wrapper"
    if any(each.attr.value.startswith("named_") for each in uses):
        yield "the names of the parameters gain the wrapper's prefix"
    if any(not call.args for call in callers.calls_named(tree, "backward")):
        yield "under mixed precision, the backward pass must then go through the framework's `backward(loss)`"


def _holds_an_optimizer(tree: Tree, name: cst.CSTNode) -> bool:
    found = callees.values(tree, name)
    return bool(found) and all(purity.is_optimizer(tree, each) for each in found)


def _as_container(node: cst.CSTNode) -> cst.CSTNode | None:
    """What this code indexes, counts or runs through, or asks for its class."""
    if isinstance(node, cst.Subscript | cst.StarredElement) or (isinstance(node, cst.Arg) and node.star):
        return node.value
    if isinstance(node, cst.For | cst.CompFor):
        return node.iter
    asks = isinstance(node, cst.Call) and nodes.path(node.func) in _ASK_THE_CLASS
    return node.args[0].value if asks and isinstance(node, cst.Call) and node.args else None


def _build_once(draft: Draft, intent: intents.BuildOnce) -> Doubts:
    tree, node = draft.find(intent.site)
    if nodes.words(scopes.inside(tree.scope(node))) & {"trainer", "stage", "super"}:
        yield "what the method does for a later stage is skipped too"


def _reimport(draft: Draft, intent: intents.Reimport) -> Doubts:
    tree, node = draft.find(intent.statement)
    statement = tree.small(node)
    if (
        not isinstance(statement, cst.ImportFrom)
        or isinstance(statement.names, cst.ImportStar)
        or len(statement.names) > 1
    ):
        require(("fabric" in intent.old) == ("fabric" in intent.new))  # Fabric and the Trainer have few names in common
        yield "all other names from this import change too"


def _new_collective(draft: Draft, intent: Intent, route: Route) -> Doubts:
    """Every rank makes each call of the route, and gets from the last one to the new code."""
    tree, node = draft.find(site_of(intent))
    calls = tuple(map(draft.find, route.calls))
    stops = [*calls, *([draft.find(route.site)] if route.site else [])]
    depth = next((at for at, (home, stop) in enumerate(stops) if home.scope(stop) is tree.scope(node)), None)
    ranks = Ranks(whole=route.whole)
    for at in range(route.settled, len(calls) if depth is None else depth):
        yield from _agreed(ranks.on_the_way(*calls[at], calls[:at]))
    if depth is None:
        yield "every rank must get here"
    if depth is None or depth >= route.settled:
        lifted = [operand for lift in draft.lifts for operand in lift.ranks]
        anchor = tree.statements(node)[0] if isinstance(intent, intents.Insert) else node
        yield from _agreed(ranks.on_the_way(tree, anchor, None if depth is None else calls[:depth], lifted))


def _lifted_collective(draft: Draft, lift: Lift, route: Route) -> Doubts:
    """All ranks come to the same result in the tests that are left, and have what the call reads."""
    if lift.needed:
        return
    calls = tuple(map(draft.find, route.calls))
    ranks = Ranks(whole=route.whole, moved=[each.statement for each in draft.lifts if each.needed])
    for at in range(route.settled, len(calls)):
        yield from _agreed(ranks.on_the_way(*calls[at], calls[:at]))
    yield from _agreed(ranks.on_the_way(lift.tree, lift.node, calls, lift.ranks))
    _require_arguments(lift.tree, lift.top, lift.reads, calls)
    undecided = [draft.find(site) for site in route.tests]
    for operand in lift.ranks:
        if not hoistable.is_rank_alone(lift.tree, operand, undecided, calls):
            yield f"it no longer depends on `{' '.join(lift.tree.source(operand).split())}`"


def _require_arguments(tree: Tree, node: cst.CSTNode, read: set[str], calls: Calls) -> None:
    """No caller passes a value that only some ranks have."""
    function = tree.scope(node)
    if not calls or not isinstance(function, cst.FunctionDef):
        return
    for name in {nodes.root(dotted) for dotted in read} & set(nodes.parameters(function)):
        for value in callers.argument(calls[-1], function, name) or ():
            require(not hoistable.chooses_by_rank(value))
            for dotted in nodes.reads(value):
                hoistable.check_on_all_ranks(Place(*calls[-1]), dotted, ())
            _require_arguments(*calls[-1], nodes.reads(value), calls[:-1])


def _agreed(tests: Iterator[tuple[Agreement, str]]) -> Doubts:
    for level, code in tests:
        require(level is not Agreement.DIFFERS)
        if level is Agreement.UNKNOWN:
            yield f"all ranks must agree on `{' '.join(code.split())}`"


def _lift(draft: Draft, lift: Lift) -> Doubts:
    if lift.needed:
        yield "all ranks then make the assignments that it needs"
    if isinstance(lift.statement, cst.With) and not lift.name and not weights.are_kept(lift.tree, lift.statement):
        yield "a change to the parameters must then be made on all ranks"
    if lift in draft.delayed:
        yield "the other ranks do not wait for the guarded work before it"
    tree, own = lift.tree, lift.computed[0] if lift.name else lift.node
    if any(call is not own for each in lift.computed for call in purity.unknown_calls(tree, each, lift.node)):
        yield "all ranks then make the calls in its arguments"
    for call in (call for call in lift.overtaken if purity.kind(tree, call) is Kind.UNKNOWN):
        yield f"it then comes before `{tree.source(call.func)}`"
    if any(isinstance(frame, cst.Try) for frame in lift.frames):
        yield "its errors are no longer caught"
    for use in lifetimes.left_unset(lift, draft.lifts):
        yield f"the other ranks then get to `{use.value}`, which they have not set"


def _move(move: Move) -> Doubts:
    """The moved code gets what it got before, and what it passes does too."""
    smalls = (each for statement in move.moving for each in nodes.executed(statement))
    others = [each for each in smalls if isinstance(each, cst.BaseSmallStatement) and each is not move.subject]
    if any(not _is_alternative(each, move.subject) for each in others):
        yield "the code that belongs to it moves too"
    filters = any("requires_grad" in nodes.words(each) for each in move.moving)
    require(not (filters and any(map(_freezes, move.passed))))
    read = {dotted for each in move.moving for dotted in nodes.reads(each)}
    for statement in move.passed:
        if not _is_inert(move.tree, statement, read, move.expected):
            yield f"it changes places with `{move.tree.source(statement).splitlines()[0].strip()}`"
    if move.flattens and not _takes_all_parameters(move.tree, move.moving):
        yield "it must not group parameters by name or shape, which flat ones lack"


def _takes_all_parameters(tree: Tree, moving: Sequence[cst.CSTNode]) -> bool:
    """They go from `parameters()` to a library's optimizer, through no function and no test but `requires_grad`."""
    held = {"parameters"}
    for statement in moving:
        if nodes.words(statement) & held:
            held |= {name.rpartition(".")[2] for name in nodes.changes(statement)} - _optimizers(tree, statement)
    code = [each for statement in moving if nodes.words(statement) & held for each in nodes.walk(statement)]
    passing = [each for each in code if isinstance(each, cst.Call) and nodes.words(each) & held]
    tests = (each for each in code if isinstance(each, cst.CompIf | cst.Lambda))
    asked = (node for test in tests for node in nodes.walk(test) if isinstance(node, cst.Call | cst.Attribute))
    return (
        "parameters" in map(nodes.callee, passing)
        and all(_passes_on(tree, call) or purity.is_optimizer(tree, call) for call in passing)
        and all(isinstance(each, cst.Attribute) and each.attr.value == "requires_grad" for each in asked)
        and not any(isinstance(each, nodes.LOOPS) for each in code)
    )


def _passes_on(tree: Tree, call: cst.Call) -> bool:
    return nodes.callee(call) == "parameters" or callees.qualified(tree, call.func) in _PASS_ON


def _optimizers(tree: Tree, statement: cst.CSTNode) -> set[str]:
    """The last names of what it assigns an optimizer to."""
    pairs = filter(None, map(nodes.assignment, nodes.executed(statement)))
    built = (target for target, value in pairs if purity.is_optimizer(tree, value))
    return {nodes.path(target).rpartition(".")[2] for target in built}


def _is_alternative(small: cst.CSTNode, wanted: cst.CSTNode) -> bool:
    """Another branch of a choice between optimizers."""
    return isinstance(small, cst.Raise) or (bool(nodes.writes(small)) and nodes.writes(small) == nodes.writes(wanted))


def _freezes(statement: cst.CSTNode) -> bool:
    assigned = (each.attr.value for each in nodes.targets(statement) if isinstance(each, cst.Attribute))
    return "requires_grad" in assigned or any(nodes.callee(call) == "requires_grad_" for call in nodes.calls(statement))


def _is_inert(tree: Tree, statement: cst.CSTNode, read: set[str], expected: Sequence[cst.CSTNode]) -> bool:
    """It can reach none of the objects that the moved code reads, not even under another name or as a global."""
    stores = (each for each in nodes.targets(statement) if not isinstance(each, cst.Name))
    if not all(nodes.path(getattr(each, "value", None)) == "self" for each in stores):
        return False
    for call in purity.acting_calls(tree, statement):
        if call in expected or purity.keeps_parameters(tree, call):
            continue
        handed = nodes.handed(call) - {nodes.path(call.func).rpartition(".")[0]}
        if not callees.is_library(tree, call) or nodes.overlap(handed, read):
            return False
    return True


_CHECKS: dict[type, Callable[[Draft, Any], Doubts]] = {
    intents.Require: _require,
    intents.Replace: _replace,
    intents.SetKeyword: _set_keyword,
    intents.AddEntry: _nothing,
    intents.DropEntry: _nothing,
    intents.Insert: _insert,
    intents.Enclose: _insert,
    intents.AssignBack: _assign_back,
    intents.BuildOnce: _build_once,
    intents.Reimport: _reimport,
    intents.Hoist: _nothing,
    intents.MoveAfter: _nothing,
    intents.MoveBefore: _nothing,
    intents.SetUpApart: _nothing,
    intents.SetUpTogether: _nothing,
    intents.ReplaceSpan: _nothing,
}
