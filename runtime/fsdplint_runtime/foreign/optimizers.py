"""Brings an optimizer's state, as torch or DCP saved it, into the form that `save` gives it."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable
from typing import Any

from torch.optim import Optimizer

from fsdplint_runtime import private
from fsdplint_runtime.capture.members import Member, members
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.storage.header import Stored

Match = Callable[[Iterable[Any], Collection[str]], list[Any]]

_TELLING = ("betas", "momentum", "alpha", "rho")  # settings that no version of a class is without
_PER_ELEMENT = ("exp_avg", "exp_avg_sq", "exp_inf", "momentum_buffer", "square_avg", "sum", "ax", "prev")


def fit(saved: dict[Any, Any], live: list[Any], survey: Survey, matched: Match) -> dict[Any, Any]:
    """`live` is the optimizer in its place, or those of this rank's pipeline stages."""
    optimizers = [private.wrappers.unwrap(each)[0] for each in live]
    if not all(isinstance(each, Optimizer) for each in optimizers):
        return saved
    groups = [group for each in optimizers for group in members(each, survey)]
    if saved and all(str(key).startswith(("state.", "param_groups.")) for key in saved):
        saved = _unflattened(saved, groups)
    listed = saved.get("param_groups")
    if not isinstance(listed, list) or not all(isinstance(each, dict) and "params" in each for each in listed):
        return saved
    for setting in _TELLING:
        if setting in optimizers[0].defaults and not all(setting in group for group in listed):
            raise CheckpointError(
                f"the checkpoint has the state of another optimizer than {type(optimizers[0]).__name__}: "
                f"it lacks `{setting}`"
            )
    keys = [key for group in listed for key in group["params"]]
    known = {name: each.name for group in groups for each in group if each.weight for name in _names(each)}
    given = matched([name for group in listed for name in group.get("param_names", group["params"])], known)
    if len(given) != len(keys) or not any(name in known for name in given):
        given = matched(keys, known)
    names = {key: known.get(name, name) for key, name in zip(keys, given, strict=True)}
    by_text = {str(key): name for key, name in names.items()}  # DCP has made text of the state's numbers
    state = {by_text.get(str(key), key): entry for key, entry in saved.get("state", {}).items()}
    if all(isinstance(name, int) for name in names.values()):
        _require_whole(state, list(names.values()), [each for group in groups for each in group])
    listed = [{**group, "params": list(dict.fromkeys(names[key] for key in group["params"]))} for group in listed]
    return {**saved, "state": state, "param_groups": listed}


def _names(member: Member) -> list[str]:
    """A tied parameter may be saved under any of its names."""
    assert member.weight is not None
    start = str(member.name).removesuffix(member.weight.names[0])
    return [start + name for name in member.weight.names]


def _unflattened(saved: dict[str, Any], groups: list[list[Member]]) -> dict[str, Any]:
    """With `flatten_optimizer_state_dict`, each parameter has its group's settings, and nothing says which group."""
    tables: dict[str, dict[str, dict[str, Any]]] = collections.defaultdict(lambda: collections.defaultdict(dict))
    for key, value in saved.items():
        table, _, rest = key.partition(".")
        name, _, field = rest.rpartition(".")
        tables[table][name][field] = value
    settings = dict(tables["param_groups"])
    listed = []
    for group in groups:
        names = [name for each in group if each.weight for name in _names(each) if name in settings]
        if (
            len({repr(settings[name].get("lr")) for name in names if not isinstance(settings[name].get("lr"), Stored)})
            > 1
        ):
            raise CheckpointError(f"the parameters in the group of {names[0]} were saved with different rates")
        listed.append({**(settings[names[0]] if names else next(iter(settings.values()), {})), "params": names})
    taken = {name for group in listed for name in group["params"]}
    listed[0]["params"] += [name for name in settings if name not in taken]
    return {"state": dict(tables["state"]), "param_groups": listed}


def _require_whole(state: dict[Any, Any], numbers: list[Any], live: list[Member]) -> None:
    """Under FSDP1, `optimizer.state_dict()` has this rank's flat slices, which would pass for factored moments."""
    for number, member in zip(numbers, live, strict=False):
        entry = state.get(number)
        for key in _PER_ELEMENT if isinstance(entry, dict) else ():
            moment = entry.get(key)  # type: ignore[union-attr]
            if isinstance(moment, Stored) and len(moment.shape) == 1 and member.shape not in (None, moment.shape):
                raise CheckpointError(
                    f"the optimizer's parameter {member.name} has shape {member.shape}, but the saved `{key}` in its "
                    f"place has {tuple(moment.shape)}. The checkpoint has one rank's flat shard of an FSDP1 model, or "
                    "the parameters in another order."
                )
