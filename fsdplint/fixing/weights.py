"""Whether a block leaves gathered weights as they are. What is not known to only read them may change them."""

from __future__ import annotations

import re

import libcst as cst

from fsdplint.fixing import nodes, purity

_READS = re.compile(
    r"(named_)?(buffers|children|modules)|state_dict|print|open|enumerate|zip|numel|norm|size|std|numpy|tolist"
    r"|save_file|save_pretrained|debug|info|warning|mkdir|OrderedDict"
)
_GIVE_TENSORS = frozenset({"parameters", "named_parameters", "buffers", "named_buffers", "state_dict"})


def are_kept(block: cst.With) -> bool:
    """For a `with` that gathers parameters, and writes each rank's part of them back at its end."""
    gathers = [item.item for item in block.items if not (purity.is_mode(item.item) or purity.is_resource(item.item))]
    return all(map(_discards, gathers)) or _only_reads(block.body)


def _discards(context: cst.CSTNode) -> bool:
    given = nodes.keyword(context, "writeback") if isinstance(context, cst.Call) else None
    return given is not None and isinstance(given.value, cst.Name) and given.value.value == "False"


def _only_reads(body: cst.CSTNode) -> bool:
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
        and all(_reads(each, tensors) for each in code if isinstance(each, cst.Call))
    )


def _reads(call: cst.Call, tensors: set[str]) -> bool:
    name = nodes.callee(call)
    if name.endswith("_") or nodes.keyword(call, "out"):
        return False
    if name in purity.CASTS and isinstance(call.func, cst.Attribute):
        receiver = call.func.value
        copied = nodes.words(receiver) & {"clone", "data", "deepcopy", "detach"}
        return bool(copied) or any(nodes.root(dotted) in tensors for dotted in nodes.reads(receiver))
    files = purity.is_library(call) and purity.is_bookkeeping(call)
    return files or purity.is_computed(call) or purity.is_mode(call) or bool(_READS.fullmatch(name))
