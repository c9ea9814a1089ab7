"""Whether a block leaves gathered weights as they are. What is not known to only read them may change them."""

from __future__ import annotations

import libcst as cst

from fsdplint.fixing import callees, nodes, purity
from fsdplint.fixing.purity import Kind
from fsdplint.fixing.tree import Tree

_GIVE_TENSORS = frozenset({"parameters", "named_parameters", "buffers", "named_buffers", "state_dict"})


def are_kept(tree: Tree, block: cst.With) -> bool:
    """For a `with` that gathers parameters, and writes each rank's part of them back at its end."""
    gathers = [item.item for item in block.items if purity.kind(tree, item.item) not in (Kind.MODE, Kind.RESOURCE)]
    return all(map(_discards, gathers)) or _only_reads(tree, block.body)


def _discards(context: cst.CSTNode) -> bool:
    given = nodes.keyword(context, "writeback") if isinstance(context, cst.Call) else None
    return given is not None and isinstance(given.value, cst.Name) and given.value.value == "False"


def _only_reads(tree: Tree, body: cst.CSTNode) -> bool:
    code = list(nodes.walk(body))
    loops = (each for each in code if isinstance(each, cst.For | cst.CompFor))
    tensors = {name for loop in loops if nodes.words(loop.iter) & _GIVE_TENSORS for name in nodes.words(loop.target)}
    assigned = filter(None, map(nodes.assignment, code))
    fresh = {nodes.path(target) for target, value in assigned if isinstance(value, cst.Dict | cst.DictComp)} - {""}
    stores = (each for each in nodes.targets(body) if not isinstance(each, cst.Name))
    return (
        all(isinstance(each, cst.Subscript) and nodes.path(each.value) in fresh for each in stores)
        and not any(isinstance(each, cst.AugAssign) for each in code)
        and all(isinstance(each.item, cst.Call) for each in code if isinstance(each, cst.WithItem))
        and all(_reads(tree, each, tensors) for each in code if isinstance(each, cst.Call))
    )


def _reads(tree: Tree, call: cst.Call, tensors: set[str]) -> bool:
    name = nodes.callee(call)
    if name.endswith("_") or nodes.keyword(call, "out"):
        return False
    if name in purity.CASTS and isinstance(call.func, cst.Attribute):
        receiver = call.func.value
        copied = nodes.words(receiver) & {"clone", "data", "deepcopy", "detach"}
        return bool(copied) or any(nodes.root(dotted) in tensors for dotted in nodes.reads(receiver))
    exports = name == "save_pretrained" and not callees.methods(tree, name)
    return exports or purity.kind(tree, call) is not Kind.UNKNOWN
