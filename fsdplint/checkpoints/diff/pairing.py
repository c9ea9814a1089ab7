"""Decides which leaf of one checkpoint stands for which of the other."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from fsdplint.checkpoints import names
from fsdplint.checkpoints.contents import Keys
from fsdplint.checkpoints.diff.leaves import Array, Leaf, Value
from fsdplint.checkpoints.entries import key_of
from fsdplint_rules import wrappers

_WRAPPER = re.compile(rf"(?<![^.])(?:(?:{'|'.join(wrappers.ATTRIBUTES)})\.)+")
# What each format calls a part, as the start of a path whose keys are joined by "/".
_PARTS = {
    r"pytorch_model_fsdp_0/model|pytorch_model_fsdp\.bin": "model",
    r"(diffusion_)?(pytorch_|adapter_)?model(-\d+-of-\d+)?\.(safetensors|bin|pth?)": "model",
    names.MODEL.pattern: "model",
    rf"optimizer_0(/optimizer)?|optimizer_states/0|({names.OPTIMIZER.pattern})(\.(pth?|bin))?": "optimizer",
    r"optimizer_states/(?P<number>\d+)": r"optimizer_\g<number>",
    rf"lr_schedulers/0|({names.SCHEDULER.pattern})(\.(pth?|bin))?": "scheduler",
    r"global_step\d+": "global_step",  # DeepSpeed's tag
}
_ALIASES = [(re.compile(rf"(?:{pattern})(?=/)"), part) for pattern, part in _PARTS.items()]
_SPLIT = re.compile(r"-\d+-of-\d+(?=\.(safetensors|bin)/)")


@dataclass
class Pairing:
    only_a: list[Leaf]
    only_b: list[Leaf]
    pairs: list[tuple[Leaf, Leaf]] = field(default_factory=list)
    renamed: list[tuple[Leaf, Leaf]] = field(default_factory=list)  # those of the pairs whose names differ


def pair(a: list[Leaf], b: list[Leaf], *, exact: bool) -> Pairing:
    """Each looser name is tried only on what the stricter ones have left over."""
    pairing = Pairing(a, b)
    _match(pairing, lambda leaf: leaf.keys)
    _match(pairing, lambda leaf: _SPLIT.sub("", path_of(leaf)))  # DCP turns keys into text
    if not exact:
        pairing.renamed += _match(pairing, usual_path)
        pairing.renamed += _match(pairing, lambda leaf: _unwrapped_path(usual_path(leaf)))
        pairing.renamed += _match(pairing, lambda leaf: unwrapped(path_of(leaf).replace("/", ".")))
        _match_numbered_parameters(pairing, _parameters(a), _parameters(b))
    order = {id(leaf): number for number, leaf in enumerate(a)}
    pairing.pairs.sort(key=lambda both: (not usual_path(both[0]).startswith("model/"), order[id(both[0])]))
    return pairing


def path_of(leaf: Leaf) -> str:
    return "/".join(map(str, leaf.keys))


def usual_path(leaf: Leaf) -> str:
    """The path that starts with `model`, `optimizer` or `scheduler`, whatever its format calls these."""
    path = path_of(leaf)
    if len(leaf.keys) == 1 and isinstance(leaf.content, Array):
        return f"model/{path}"
    for pattern, part in _ALIASES:
        if match := pattern.match(path):
            return match.expand(part) + path[match.end() :]
    return _SPLIT.sub("", path)


def unwrapped(name: str) -> str:
    return _WRAPPER.sub("", name)


def _unwrapped_path(path: str) -> str:
    return "/".join(map(unwrapped, path.split("/")))


def same_parameters(a: tuple[object, ...], b: tuple[object, ...]) -> bool:
    """For the `params` of two parameter groups, whose states were paired under other names."""
    if {type(name) for name in a} != {type(name) for name in b}:
        return len(a) == len(b)
    x, y = ([unwrapped(name) if isinstance(name, str) else name for name in side] for side in (a, b))
    return x == y


def _parameters(leaves: list[Leaf]) -> dict[Keys, tuple[str, type]]:
    """By the keys of a parameter's optimizer state: its place in the groups, and whether it has a name or a number."""
    found: dict[Keys, tuple[str, type]] = {}
    for leaf in leaves:
        match leaf.keys, leaf.content:
            case (*owner, "param_groups", group, "params"), Value(tuple(members)):
                for place, member in enumerate(members):
                    if isinstance(member, (str, int)):
                        found[(*owner, "state", str(key_of(member)))] = f"#{group}.{place}", type(member)
    return found


def _match_numbered_parameters(pairing: Pairing, *sides: dict[Keys, tuple[str, type]]) -> None:
    """`optimizer.state_dict()` numbers the parameters, where DCP's `get_state_dict` and the guard name them."""
    kinds = [{kind for _, kind in side.values()} for side in sides]
    if kinds[0] == kinds[1]:
        return
    own = {id(leaf): side for side, left in zip(sides, (pairing.only_a, pairing.only_b), strict=True) for leaf in left}

    def by_place(leaf: Leaf) -> Hashable:
        for end in range(2, len(leaf.keys)):
            if known := own[id(leaf)].get((*leaf.keys[: end - 1], str(leaf.keys[end - 1]))):
                return usual_path(replace(leaf, keys=(*leaf.keys[: end - 1], known[0], *leaf.keys[end:])))
        return id(leaf)

    pairing.renamed += _match(pairing, by_place)


def _match(pairing: Pairing, name: Callable[[Leaf], Hashable]) -> list[tuple[Leaf, Leaf]]:
    waiting: dict[Hashable, deque[Leaf]] = defaultdict(deque)
    for leaf in pairing.only_b:
        waiting[name(leaf)].append(leaf)
    found = [(leaf, others.popleft()) for leaf in pairing.only_a if (others := waiting.get(name(leaf)))]
    taken = {id(leaf) for both in found for leaf in both}
    pairing.only_a = [leaf for leaf in pairing.only_a if id(leaf) not in taken]
    pairing.only_b = [leaf for leaf in pairing.only_b if id(leaf) not in taken]
    pairing.pairs += found
    return found
