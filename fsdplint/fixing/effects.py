"""What a call can be trusted not to do, judged by its name. A name that is not listed here may do anything."""

from __future__ import annotations

import re

import libcst as cst

from fsdplint.fixing import nodes

_SAME_ON_ALL_RANKS = re.compile(
    r"abs|bool|dict|float|getattr|hasattr|int|isinstance|len|list|max|min|range|round|sorted|str|tuple|vars"
    r"|Path|abspath|basename|dirname|format|fspath|join|joinpath|with_name|with_suffix|zfill|get|items|keys|values"
    r"|is_available|is_initialized|get_world_size|unwrap_model|(named_)?parameters|\w*StateDict(Options|Config)"
)
_TENSOR_VIEWS = re.compile(r"clone|contiguous|cpu|deepcopy|detach|half|item|mean|sum|to")
_GATHERS = re.compile(r"(?!\w*(load|set)_)\w*state_dict\w*|\w*gather\w*|full_tensor|compute|reduce")
_BARRIERS = re.compile(r"\w*barrier|wait_for_everyone")
_TALK = re.compile(r"\w*print\w*|debug|info|warn(ing)?|perf_counter|time")
_MODES = re.compile(r"no_grad|inference_mode|autocast|state_dict_type")
_RESOURCES = re.compile(r"open|\w*Lock|\w*Temporary\w+")


def is_barrier(call: cst.CSTNode) -> bool:
    return _is(_BARRIERS, call)


def is_gather(call: cst.CSTNode) -> bool:
    """It communicates, but only to compute its result."""
    return _is(_GATHERS, call)


def is_mode(context: cst.CSTNode) -> bool:
    """A context that changes how its body computes, and that any rank can enter any number of times."""
    return _is(_MODES, context)


def is_resource(context: cst.CSTNode) -> bool:
    """A context that has no bearing on a gather."""
    return _is(_RESOURCES, context)


def is_uniform(node: cst.CSTNode) -> bool:
    """It changes nothing, and brings in no value that differs by rank."""
    return all(_is(_SAME_ON_ALL_RANKS, call) for call in nodes.calls(node))


def unknown_calls(node: cst.CSTNode) -> list[cst.Call]:
    """Those that may do more than compute a value from their arguments."""
    known = (_SAME_ON_ALL_RANKS, _TENSOR_VIEWS, _GATHERS, _MODES)
    return [call for call in nodes.calls(node) if not any(_is(names, call) for names in known)]


def acting_calls(node: cst.CSTNode) -> list[cst.Call]:
    """Those whose order matters to more than the log."""
    return [call for call in unknown_calls(node) if not _is(_TALK, call)]


def _is(names: re.Pattern[str], node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Call) and bool(names.fullmatch(nodes.callee(node)))
