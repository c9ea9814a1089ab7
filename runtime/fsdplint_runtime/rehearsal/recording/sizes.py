"""Refuses a model that the machine cannot train, before its memory is filled."""

from __future__ import annotations

from torch import Tensor, nn
from torch.optim import Optimizer

from fsdplint_rules.rehearsal import Plan, Unfit
from fsdplint_runtime import private
from fsdplint_runtime.rehearsal import channel

_COPIES = 4  # weights, gradients and two moments
_MOST_PARAMETERS = 10**9  # on each rank; a CPU takes minutes for one step of these


class Sizes:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._made: dict[int, tuple[int, int]] = {}
        self._hook = nn.modules.module.register_module_parameter_registration_hook(self._registered)
        self._count = self._bytes = 0

    def stop(self) -> None:
        self._hook.remove()

    def trained(self, optimizer: Optimizer) -> None:
        parts = [t for group in optimizer.param_groups for p in group["params"] for t in private.rehearsing.local(p)]
        self._judge(sum(t.numel() for t in parts), _COPIES * sum(t.numel() * t.element_size() for t in parts))

    def _registered(self, module: nn.Module, name: str, parameter: Tensor) -> None:
        # A layer registers its weight before it fills it, and the memory is taken only then.
        if type(parameter) is nn.Parameter and parameter.is_cpu:
            count, size = self._made.get(key := hash((id(module), name)), (0, 0))
            self._made[key] = parameter.numel(), parameter.nbytes
            self._count, self._bytes = self._count + parameter.numel() - count, self._bytes + parameter.nbytes - size
            self._judge(self._count, self._bytes)

    def _judge(self, count: int, size: int) -> None:
        if count > _MOST_PARAMETERS or size * channel.position()[1] > self._plan.memory:
            where = f" at {site}" if (site := channel.site()) else ""
            channel.ask(Unfit("size", f"a rank holds {count / 1e6:,.0f} million parameters{where}"))
