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
_FILING = re.compile(
    r"open|makedirs|mkdir|exists|isdir|isfile|listdir|glob|remove|unlink|rmtree|rename|symlink|touch|now|strftime"
    r"|is_\w+|\w*rank"
    r"|(save|dump|write|log)\w*|flush|close|set_description|set_postfix|add_scalars?|empty_cache|collect|synchronize"
)
_WEIGHTS = re.compile(r"(^|_)(ema|swa|opt|optim|optimizer|average|shadow|swap|parameters)(_|$)|^\w*[a-z]_$", re.I)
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


def is_bookkeeping(call: cst.Call) -> bool:
    """It asks a question or works on files or logs, and so changes neither weights nor counters."""
    return _is(_FILING, call) or _is(_TALK, call)


def changes_weights(statement: cst.CSTNode) -> bool:
    """It most likely does: it drives an optimizer or an average, or works on parameters in place."""
    calls = [call.func for call in acting_calls(statement) if not is_bookkeeping(call)]
    loops = [each.iter for each in nodes.executed(statement) if isinstance(each, cst.For)]
    return any(_WEIGHTS.search(word) for each in (*calls, *loops) for word in nodes.words(each))


def _is(names: re.Pattern[str], node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Call) and bool(names.fullmatch(nodes.callee(node)))
