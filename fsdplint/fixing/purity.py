"""What a call can be trusted not to do, judged by its name. A name that is not listed here may do anything."""

from __future__ import annotations

import re

import libcst as cst

from fsdplint.fixing import collectives, nodes

_SAME_ON_ALL_RANKS = re.compile(
    r"abs|bool|dict|float|getattr|hasattr|int|isinstance|len|list|max|min|range|round|sorted|str|tuple|vars"
    r"|Path|abspath|basename|dirname|format|fspath|join|joinpath|with_name|with_suffix|zfill|get|items|keys|values"
    r"|is_available|is_initialized|get_world_size|unwrap_model|(named_)?parameters|\w*StateDict(Options|Config)"
)
_TENSOR_VIEWS = re.compile(r"clone|contiguous|cpu|deepcopy|detach|half|item|mean|sum|to")
# These copy a tensor, but change a module.
CASTS = frozenset({"bfloat16", "cpu", "cuda", "double", "float", "half", "to"})
_OF_MODULES = re.compile(r"state_dict|(named_)?parameters|save_pretrained|eval|module")
_STATE_GETTERS = re.compile(r"(?!\w*(load|set)_)\w*state_dict\w*")
_TALK = re.compile(r"\w*print\w*|debug|info|warn(ing)?|perf_counter|time")
_FILING = re.compile(
    r"open|makedirs|mkdir|exists|isdir|isfile|listdir|glob|remove|unlink|rmtree|rename|symlink|touch|now|strftime"
    r"|is_\w+|\w*rank"
    r"|(save|dump|write|log)\w*|flush|close|set_description|set_postfix|add_scalars?|empty_cache|collect|synchronize"
)
_WEIGHTS = re.compile(r"(^|_)(ema|swa|opt|optim|optimizer|average|shadow|swap|parameters)(_|$)|^\w*[a-z]_$", re.I)
_MODES = re.compile(r"no_grad|inference_mode|autocast|state_dict_type")
_RESOURCES = re.compile(r"open|\w*Lock|\w*Temporary\w+")
_OF_THE_JOB = re.compile(r"get_world_size|is_available|is_initialized")
_LOADING = re.compile(r"load|parse_(known_)?args\w*|\w*(load|resume|restore)_(checkpoint|ckpt|config|state)\w*")
_MATH = re.compile(r"ceil|floor|isnan|isinf|isfinite|all|any|tensor|lower|upper|strip|startswith|endswith|getenv")
_TRAINS = re.compile(r"backward|step|fit|\w*train\w*|\w+_(step|epoch)")
_KEEPS_PARAMETERS = re.compile(
    r"cuda|train|eval|compile|fully_shard|(Fully)?Sharded\w*Parallel|FSDP|DDP|DistributedDataParallel|init_device_mesh"
    r"|apply_activation_checkpointing|gradient_checkpointing_enable|partial"
)
_LIBRARIES = frozenset({"torch", "dist", "nn", "os", "np", "math", "json", "functools", "logging"})
_SETTINGS = re.compile(r"(\w+_)?(args|cfg|conf|config|configs|flags|hparams|options|opts|settings|environ)", re.I)
_KEPT_ALIKE = re.compile(r"batch_idx|current_epoch|global_step|sync_gradients|training|num_processes|world_size")


def is_gather(call: cst.CSTNode) -> bool:
    """It communicates, but only to compute its result."""
    return _is(_STATE_GETTERS, call) or collectives.is_gather(call)


def is_mode(context: cst.CSTNode) -> bool:
    """A context that changes how its body computes, and that any rank can enter any number of times."""
    return _is(_MODES, context)


def is_resource(context: cst.CSTNode) -> bool:
    """A context that has no bearing on a gather."""
    return _is(_RESOURCES, context)


def may_communicate(code: str) -> bool:
    """Whether new code names a collective. A plain `state_dict()` is one only for a sharded model."""
    return bool(re.search(r"barrier|gather|summon|clip_grad|\b[gs]et_\w*state_dict\b|optim_state_dict", code))


def is_shared(call: cst.Call) -> bool:
    """It gives every rank the same result."""
    return _is(_OF_THE_JOB, call) or collectives.is_shared(call)


def is_computed(call: cst.Call) -> bool:
    """Its result follows from its receiver and arguments."""
    return any(_is(names, call) for names in (_SAME_ON_ALL_RANKS, _TENSOR_VIEWS, _MATH))


def is_loading(call: cst.Call) -> bool:
    """It reads the command line, a config or a checkpoint."""
    return _is(_LOADING, call)


def is_restore(call: cst.Call) -> bool:
    return bool(re.search(r"load|resume|restore|set_\w*state", nodes.callee(call)))


def is_settings(name: str) -> bool:
    return bool(_SETTINGS.fullmatch(name))


def is_kept_alike(name: str) -> bool:
    """A counter or flag that the frameworks keep equal on all ranks."""
    return bool(_KEPT_ALIKE.fullmatch(name))


def is_library(call: cst.Call) -> bool:
    """It can reach only the objects that it is handed."""
    return nodes.root(nodes.path(call.func)) in _LIBRARIES


def keeps_parameters(call: cst.Call) -> bool:
    """It moves, wraps or shards a model, and so changes neither which layers it has nor which of them train."""
    return _is(_KEEPS_PARAMETERS, call)


def trains(loop: cst.CSTNode) -> bool:
    """Its rounds average gradients, so all ranks make as many."""
    return any(_is(_TRAINS, call) for call in nodes.calls(loop))


def is_uniform(node: cst.CSTNode) -> bool:
    """It changes nothing, and brings in no value that differs by rank."""
    return all(_is(_SAME_ON_ALL_RANKS, call) for call in nodes.calls(node))


def unknown_calls(node: cst.CSTNode) -> list[cst.Call]:
    """Those that may do more than compute a value from their arguments."""
    known = (_SAME_ON_ALL_RANKS, _TENSOR_VIEWS, _MODES)
    in_place = _module_casts(node)
    return [
        call
        for call in nodes.calls(node)
        if call in in_place or not (is_gather(call) or any(_is(names, call) for names in known))
    ]


def cast_objects(node: cst.CSTNode) -> set[str]:
    """The paths of what is cast or moved, which changes it if it is a module."""
    methods = (call.func for call in nodes.calls(node) if nodes.callee(call) in CASTS)
    return {nodes.path(method.value) for method in methods if isinstance(method, cst.Attribute)} - {""}


def _module_casts(node: cst.CSTNode) -> list[cst.CSTNode]:
    """Those whose result is dropped, or is used as a module."""
    used = (
        each.value
        for each in nodes.executed(node)
        if isinstance(each, cst.Expr) or (isinstance(each, cst.Attribute) and _OF_MODULES.fullmatch(each.attr.value))
    )
    return [call for call in used if isinstance(call, cst.Call) and nodes.callee(call) in CASTS]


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
