"""Turns one rank's live state into a tree of plain data and `LocalShards`. It copies no tensor."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from fsdplint_rules.findings import Finding
from fsdplint_runtime import private
from fsdplint_runtime.capture import shards, trees
from fsdplint_runtime.capture.exposure import Exposure
from fsdplint_runtime.capture.members import members
from fsdplint_runtime.capture.optimizer_state import OptimizerState, is_ordinary
from fsdplint_runtime.capture.shards import LocalShards, Shard
from fsdplint_runtime.errors import CheckpointError, explain
from fsdplint_runtime.live import subclasses, tensor_info
from fsdplint_runtime.live.checking import value_findings
from fsdplint_runtime.live.finite import is_packed
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.serialization import arrays, atoms, containers, statefuls, trials
from fsdplint_runtime.serialization.notes import Note, NotPlain

LIVE_KINDS = ("module", "optimizer", "stateful")
_MUTABLE = (Tensor, dict, list, set, collections.deque)
_MOST_PROBLEMS = 10

Encoded = tuple[Any, Note | None]


class Capture:
    def __init__(self, survey: Survey) -> None:
        self.types: dict[Keys, Note] = {}
        self.optimizers: dict[Keys, OptimizerState] = {}
        self._survey = survey
        self._problems: list[str] = []
        self._findings: list[Finding] = []
        self._open: set[int] = set()
        self._tensors: dict[int, tuple[Tensor, LocalShards]] = {}
        self._first_paths: dict[int, tuple[object, Keys]] = {}  # each holds its value, so that no id is used again
        self.tree = self.add(survey.state, ())
        for keys, tensor in {type(part.data): (keys, part.data) for keys, part in _parts(self.tree)}.values():
            try:
                subclasses.values(tensor)  # once for each class, now: later it would fail between two collectives
            except CheckpointError as error:
                self._problems.append(f"{spell(keys)}: {error}")
        if self._problems:
            raise CheckpointError("\n".join(self._problems[:_MOST_PROBLEMS]), self._findings)

    def add(self, value: Any, keys: Keys) -> Any:
        """Goes on after a problem: a later `state_dict` may hold a collective, in which the other ranks would wait."""
        if atoms.is_plain(value):
            return value
        try:
            node, note = self._encode(value, keys)
        except NotPlain as error:
            findings = value_findings(error.value, keys)
            self._findings += findings
            self._problems += list(map(explain, findings)) or [f"{spell(keys)}: a {error} has no plain form"]
        except CheckpointError as error:
            self._problems.append(f"{spell(keys)}: {error}")
        except Exception as error:
            self._problems.append(f"{spell(keys)}: taking its state raised {type(error).__name__}: {error}")
        else:
            if note := self._with_alias(value, keys, note):
                self.types[keys] = note
            return node
        return None

    def _with_alias(self, value: Any, keys: Keys, note: Note | None) -> Note | None:
        """A value that the job holds at two paths, such as one tensor as the rate of two groups, loads as one."""
        mutable = isinstance(value, _MUTABLE) or arrays.is_array(value) or containers.has_fields(value)
        if not mutable or (note and note["kind"] in LIVE_KINDS):
            return note
        first = self._first_paths.setdefault(id(value), (value, keys))[1]
        return note if first == keys else {**(note or {"kind": "same"}), "same": first}

    def _encode(self, value: Any, keys: Keys) -> Encoded:
        if id(value) in self._open:
            raise CheckpointError("it contains itself")
        self._open.add(id(value))
        try:
            return self._convert(private.wrappers.unwrap(value)[0], keys)
        finally:
            self._open.remove(id(value))

    def _convert(self, value: Any, keys: Keys) -> Encoded:
        if isinstance(value, Tensor):
            return self._tensor(value)
        if isinstance(value, nn.Module):
            return self._module(value, keys)
        if access := statefuls.access(value):
            state = access.get()
            if isinstance(value, Optimizer) and is_ordinary(state, value):
                groups = members(value, self._survey)
                optimizer = self.optimizers[keys] = OptimizerState(value, state, groups, keys, self.add)
                return optimizer.tree, optimizer.note
            node, note = self._encode(state, keys)
            return node, {"kind": "stateful", "state": note, **_generator_note(value)}
        if arrays.is_array(value):
            plain, note = arrays.flatten(value)
            return shards.whole(plain) if isinstance(plain, Tensor) else self._container(plain, None, keys)[0], note
        if opened := containers.opened(value):
            return self._container(*opened, keys)
        return atoms.flatten(value)

    def _container(self, contents: containers.Container, note: Note | None, keys: Keys) -> Encoded:
        pairs, key_notes = {}, {}
        for key, value in containers.entries(contents):
            plain, key_note = atoms.flatten(key)
            if plain in pairs:
                raise CheckpointError(f"two of its keys have the plain form {plain!r}")
            pairs[plain] = self.add(value, (*keys, plain))
            if _holds_nan(plain) and trees.holds(pairs[plain], LocalShards):
                raise CheckpointError(f"its key {plain!r} does not equal itself, so no load would find its tensors")
            if key_note:
                key_notes[plain] = key_note
        if key_notes:
            note = {**(note or {"kind": "dict"}), "keys": key_notes}
        if versions := private.modules.versions(contents):
            note = {**(note or {"kind": "dict"}), "versions": versions}
        return containers.rebuilt(contents, pairs.items()), note

    def _tensor(self, tensor: Tensor) -> Encoded:
        sharded = tensor_info.is_distributed(tensor)
        if not sharded and not tensor_info.is_dense(tensor):
            return _special(tensor), None
        if id(tensor) not in self._tensors:
            self._tensors[id(tensor)] = tensor, shards.distributed(tensor) if sharded else shards.whole(tensor)
        node = self._tensors[id(tensor)][1]
        if sharded:
            cut = {
                "replicated": not tensor_info.is_partial(tensor),
                "placements": repr(getattr(tensor, "placements", None)),
            }
            return node, {"kind": "tensor", "sharded": True, **cut}
        traits = {
            "device": tensor.device.type != "cpu" and tensor.device.type,
            "parameter": isinstance(tensor, nn.Parameter),
            "requires_grad": tensor.requires_grad and tensor.is_leaf,
            "flat": tensor.dim() == 1 and tensor.is_floating_point() and len(tensor) in self._survey.flat_sizes,
        }
        return node, {"kind": "tensor", **traits} if any(traits.values()) else None

    def _module(self, module: nn.Module, keys: Keys) -> Encoded:
        layout = self._survey.inspection.layout(module)
        exposure = Exposure(layout)
        weights = {name: weight for weight in layout.weights for name in weight.names}
        tree: dict[str, Any] = {}
        state = exposure.state_dict()
        for name, value in state.items():
            weight = weights.get(name)
            try:
                node = exposure.local_shards(value)
            except CheckpointError as error:
                raise CheckpointError(f"{name}: {error}") from None
            if node is None:
                tree[name] = None if nn.parameter.is_lazy(value) else self.add(value, (*keys, name))
                continue
            first = tree.get(weight.names[0]) if weight else None
            tree[name] = first if isinstance(first, LocalShards) and first.memory == node.memory else node
        exposure.require_loadable(state)
        parameters = {name: weight for name, weight in weights.items() if name in tree and not is_packed(weight)}
        frozen = [name for name, weight in parameters.items() if not weight.held.requires_grad]
        return tree, {"kind": "module", "buffers": [name for name in tree if name not in parameters], "frozen": frozen}


def _generator_note(value: Any) -> Note:
    kind = statefuls.generator_kind(value)
    return {"generator": kind, "device": getattr(getattr(value, "device", None), "type", None)} if kind else {}


def _parts(tree: Any) -> Iterator[tuple[Keys, Shard]]:
    return ((keys, part) for keys, tensor in trees.leaves(tree, LocalShards) for part in tensor.parts)


def _holds_nan(key: object) -> bool:
    return any(map(_holds_nan, key)) if isinstance(key, tuple) else key != key


def _special(tensor: Tensor) -> Tensor:
    """A sparse or quantized tensor, or one of a subclass, is kept as it is if it loads."""
    copy = subclasses.twin(tensor.detach(), "cpu")
    if not trials.loads_safely(copy):
        raise NotPlain(tensor)
    return copy
