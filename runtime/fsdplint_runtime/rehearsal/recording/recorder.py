"""Cuts a rank's training into steps, and sends each to the driver.

A step starts at a forward that a backward later reaches, and ends at the next update. So neither an evaluation nor
the update with which DCP creates an optimizer's state is one, and several optimizers may share a step.
"""

from __future__ import annotations

import functools
import itertools
import os
import traceback
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ParamSpec

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from fsdplint_rules.rehearsal import Part, Plan, Step, Unfit, Update, Value
from fsdplint_runtime import private
from fsdplint_runtime.rehearsal import channel
from fsdplint_runtime.rehearsal.gpu import generator
from fsdplint_runtime.rehearsal.patches import Function, around
from fsdplint_runtime.rehearsal.recording import parts, stalls, variables
from fsdplint_runtime.rehearsal.recording.background import Background
from fsdplint_runtime.rehearsal.recording.digests import digest, is_zero, magnitude, tensors_in
from fsdplint_runtime.rehearsal.recording.loaders import Delivery, Draws, Loaders
from fsdplint_runtime.rehearsal.recording.sizes import Sizes
from fsdplint_runtime.watch.imports import ImportHooks

P = ParamSpec("P")


@dataclass
class _Forward:
    module: nn.Module
    inputs: list[str]
    trains: bool = False


@dataclass
class _Begun:
    """A step that is under way."""

    survey: parts.Survey
    parts: list[Part]
    entering: dict[str, Value]
    delivery: Delivery
    epoch: int | None
    tentative: bool  # its forward was in evaluation mode
    forwards: list[_Forward] = field(default_factory=list)
    backwards: int = 0
    losses: list[float] = field(default_factory=list)
    before_update: dict[str, Any] | None = None  # fields of the `Step`
    witnesses: list[Tensor] = field(default_factory=list)  # of each trained module, a parameter with a gradient

    @property
    def is_discarded(self) -> bool:
        """Whether its gradients have been cleared with no update, as after a warm-up."""
        return bool(self.witnesses) and not any(map(_has_gradient, self.witnesses))


def _has_gradient(parameter: Tensor) -> bool:
    return parameter.grad is not None and not is_zero(parameter.grad)


def _own(method: Callable[P, None]) -> Callable[P, None]:
    """A fault in the recorder must not pass for one of the job's."""

    @functools.wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            with torch.no_grad():
                method(*args, **kwargs)
        except Exception:
            channel.ask(Unfit("recorder", traceback.format_exc()))

    return guarded


def install(plan: Plan, hooks: ImportHooks) -> None:
    _Recorder(plan, hooks)


class _Recorder:
    def __init__(self, plan: Plan, hooks: ImportHooks) -> None:
        self._draws = Draws()
        self._loaders, self._background, self._sizes = Loaders(self._draws, hooks), Background(), Sizes(plan)
        self._optimizers: weakref.WeakValueDictionary[int, Optimizer] = weakref.WeakValueDictionary()
        self._numbers = itertools.count()
        self._begun: _Begun | None = None
        self._ended: parts.Survey | None = None  # of the last step, while further updates may belong to it
        self._root: _Forward | None = None
        self._in_module = False
        self._stepping: list[Optimizer] = []
        self._updates: dict[int, list[dict[str, float]]] = {}
        self._scaled_update = False
        self._watched_pid = 0
        around(nn.Module, private.rehearsing.MODULE_CALL)(self._call)
        around(torch.autograd, "backward")(self._backward)
        around(torch.GradScaler, "update")(self._scaler_update)
        around(Optimizer, "__init__")(self._build)
        around(torch.distributed.distributed_c10d, "init_process_group", torch.distributed)(self._join)
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)

    def _join(self, original: Function, /, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        self._watch_stalls()

    def _watch_stalls(self) -> None:
        if self._watched_pid != os.getpid():
            self._watched_pid = os.getpid()
            stalls.start()

    def _build(self, original: Function, optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        self._optimizers[next(self._numbers)] = optimizer
        self._begun = self._begun if self._stepping else None  # what ran before it was no training
        self._sizes.trained(optimizer)
        self._watch_stalls()

    def _call(self, original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if self._root or private.rehearsing.in_backward() or not generator.trains_here():
            return original(module, *args, **kwargs)
        # A frozen model may call the trained one from a hook, so the search for a root goes on inside it.
        if torch.is_grad_enabled() and any(p.requires_grad and not p.is_meta for p in module.parameters()):
            self._enter(module, (args, kwargs))
        root, outermost, self._in_module = self._root, not self._in_module, True
        try:
            if outermost:
                with generator.drawing(gpu=True):
                    result = original(module, *args, **kwargs)
            else:
                result = original(module, *args, **kwargs)
        finally:
            self._root, self._in_module = None, not outermost
        if root:
            self._draws.mark("forward")
            outputs = [tensor for tensor in tensors_in(result) if tensor.grad_fn]
            root.trains |= module.training and not outputs
            for tensor in outputs:
                tensor.register_hook(lambda _: setattr(root, "trains", True))  # type: ignore[no-untyped-call]
        return result

    @_own
    def _enter(self, module: nn.Module, arguments: object) -> None:
        self._draws.mark()
        begun = self._begun
        if begun is None or begun.is_discarded or (begun.tentative and module.training and not begun.backwards):
            begun = self._begin(module)
        # What comes out of another trained module depends on the weights, and says nothing of the data.
        self._root = _Forward(
            module, [digest([tensor]) for tensor in tensors_in(arguments) if not tensor.requires_grad]
        )
        begun.forwards.append(self._root)

    def _begin(self, module: nn.Module | None) -> _Begun:
        """Before the forward, since a wrong batch changes the buffers."""
        found = variables.find()
        if module is not None:
            found.modules.setdefault(type(module).__name__, module)
        known = [*self._optimizers.values(), *found.optimizers.values()]
        survey = parts.Survey(found, {id(each): each for each in known}.values())
        delivery = self._loaders.take()
        tentative = module is not None and not module.training
        self._begun = _Begun(survey, list(survey.others()), survey.weights(), delivery, found.epoch, tentative)
        return self._begun

    def _backward(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if private.rehearsing.in_backward() or not generator.trains_here():
            return original(*args, **kwargs)
        self._note_backward(args[0] if args else kwargs.get("tensors"))
        result = original(*args, **kwargs)
        self._note_gradients()
        return result

    @_own
    def _note_gradients(self) -> None:
        if begun := self._begun:
            modules = {forward.module for forward in begun.forwards if forward.trains}
            found = (next(filter(_has_gradient, module.parameters()), None) for module in modules)
            begun.witnesses = [parameter for parameter in found if parameter is not None]

    @_own
    def _note_backward(self, loss: object) -> None:
        begun = self._begun or self._begin(None)
        if begun.is_discarded:  # since this step's forward
            begun.forwards, begun.losses = [each for each in begun.forwards if not each.trains], []
        begun.backwards += 1
        if self._root:  # Lightning's manual optimization runs inside the forward
            self._root.trains = True
        if isinstance(loss, Tensor) and loss.numel() == 1:
            begun.losses += [float(part) for part in private.rehearsing.local(loss.detach()) if part.numel() == 1]

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        self._stepping.append(optimizer)
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if not callable(closure):
            self._before_update(optimizer)
            return None

        def noting() -> Any:
            """Lightning's forward and backward run in here."""
            loss = closure()
            self._before_update(optimizer)
            return loss

        return ((args[0], noting, *args[2:]), kwargs) if len(args) > 1 else (args, {**kwargs, "closure": noting})

    @_own
    def _before_update(self, optimizer: Optimizer | None) -> None:
        begun = self._begun if self._begun and self._begun.backwards else None
        survey = begun.survey if begun else self._ended
        if survey and optimizer and not parts.is_container(optimizer):
            survey.name_of(optimizer)  # it may have been built since the step began
            self._updates.setdefault(id(optimizer), parts.rates(optimizer))
        if begun and begun.before_update is None:
            # Those of another optimizer may be left from an earlier step, which the resumed run has not made.
            own = begun.survey.named(optimizer) if optimizer and not parts.is_container(optimizer) else None
            gradients = [p.grad for _, p in sorted((own or begun.survey.trained()).items()) if p.grad is not None]
            begun.before_update = {
                "parts": [*begun.survey.updated(), *begun.parts],
                "rounded": begun.survey.rounded(),
                "gradients": digest(gradients),
                "magnitude": magnitude(gradients),
            }

    def _after_step(self, optimizer: Optimizer, *_: object) -> None:
        while self._stepping and self._stepping.pop() is not optimizer:
            pass  # an inner step raised
        if not self._stepping:
            self._scaled_update = True
            self._end()

    def _scaler_update(self, original: Function, /, *args: Any, **kwargs: Any) -> None:
        """A step whose gradients overflowed has no update, but the job counts it."""
        if not self._scaled_update:
            self._before_update(None)
            self._end()
        self._scaled_update = False
        original(*args, **kwargs)

    @_own
    def _end(self) -> None:
        begun, updates, self._updates = self._begun, self._updates, {}
        rank, ranks = channel.position()
        if begun and begun.before_update:
            self._begun, self._ended = None, begun.survey
            self._sizes.stop()
            generators = self._draws.mark("forward" if self._root else "elsewhere")
            self._background.heeded = True
            self._background.wait()
            step = Step(
                rank=rank,
                ranks=ranks,
                entering=begun.entering,
                inputs=[forward.inputs for forward in begun.forwards if forward.trains and forward.inputs],
                batch=begun.delivery.batch,
                indices=begun.delivery.indices,
                epoch=begun.delivery.passes if begun.epoch is None else begun.epoch,
                counts_epochs=begun.epoch is not None,
                epoch_length=begun.delivery.length,
                loss=sum(begun.losses) if begun.losses else None,
                **begun.before_update,
                generators=generators,
                draws=self._draws.take(),
                updates=self._described(rank, updates),
            )
            channel.ask(step)
        else:
            for update in self._described(rank, updates):
                channel.tell(update)

    def _described(self, rank: int, rates: dict[int, list[dict[str, float]]]) -> list[Update]:
        after = self._ended.updated() if self._ended and rates else []
        return [Update(rank, identity, each, after) for identity, each in rates.items()]
