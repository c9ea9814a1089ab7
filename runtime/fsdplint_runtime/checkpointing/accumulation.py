"""Whether the job is between two micro-batches. Gradients are not saved, so a checkpoint there would lose them."""

from __future__ import annotations

from collections.abc import Iterator

from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.live.survey import Survey

_FIRST_WINDOW = 64  # calls; after so many without any, the job's optimizer is taken for one that runs no hooks


class Accumulation:
    def __init__(self) -> None:
        self._stepped = self._just_stepped = self._ever_stepped = False
        self._calls = 0
        self._hook = register_optimizer_step_post_hook(self._note_step)

    def _note_step(self, *_: object) -> None:
        self._stepped = True

    def note_call(self) -> None:
        self._calls += 1
        self._just_stepped, self._stepped = self._stepped, False
        self._ever_stepped |= self._just_stepped

    def is_under_way(self, state: object) -> bool:
        """A job may keep a step's gradients until the next begins, so they count only if no optimizer has just run."""
        if self._just_stepped or not (self._ever_stepped or self._calls <= _FIRST_WINDOW):
            return False
        return any(bool(part.any()) for gradient in _gradients(Survey(state)) for part in _parts(gradient))

    def close(self) -> None:
        self._hook.remove()


def _gradients(survey: Survey) -> Iterator[Tensor]:
    trained = [parameter for optimizer in survey.optimizers for parameter in parameters(optimizer)]
    yield from (parameter.grad for parameter in trained if parameter.grad is not None)
    for _, layout in survey.models if trained else ():
        for unit in layout.units:
            yield from private.fsdp.unreduced_gradients(unit)


def _parts(gradient: Tensor) -> list[Tensor]:
    if tensor_info.is_distributed(gradient):
        return private.tensors.local_data(gradient)
    return [gradient.coalesce().values() if gradient.is_sparse else gradient]
