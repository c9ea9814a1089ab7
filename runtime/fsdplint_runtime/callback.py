"""`GuardCallback`, for Lightning's Trainer."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fsdplint_rules.facts import At, Path, Save, Sink
from fsdplint_rules.urls import is_url, masked
from fsdplint_runtime import private
from fsdplint_runtime.errors import listing, refusal, warn
from fsdplint_runtime.live.checking import verdict
from fsdplint_runtime.live.layout import ModuleLayout
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.preflighting import preflight
from fsdplint_runtime.serialization import hyperparameters, trials
from fsdplint_runtime.serialization.scrubbing import Scrubber

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
# The strategy gathers or shards these itself, and they hold tensors only.
_TENSORS = ("state_dict", "optimizer_states")


def _bases() -> tuple[type, ...]:
    """A Trainer takes only callbacks of its own package, so this one is of each package that the job uses."""
    installed = [package for package in _PACKAGES if importlib.util.find_spec(package.partition(".")[0])]
    if not installed:
        raise ModuleNotFoundError("GuardCallback needs Lightning: install `lightning` or `pytorch-lightning`")
    used = [package for package in installed if package in sys.modules] or installed
    return tuple(importlib.import_module(package).Callback for package in used)


if TYPE_CHECKING:
    from lightning.pytorch import Callback as _Callback
else:
    _Callback = type("Callback", _bases(), {})


class GuardCallback(_Callback):
    """Rehearses a checkpoint when `fit` starts, and keeps what would not load out of the Trainer's checkpoints."""

    def __init__(self, timeout: float = 300) -> None:
        self._timeout = timeout
        self._said: set[str] = set()

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        """The first hook that sees the wrapped model."""
        strategy, wrapper = trainer.strategy, ModuleLayout(trainer.model).wrapper
        directory = str(getattr(trainer.checkpoint_callback, "dirpath", None) or trainer.default_root_dir)
        if any(private.is_a(strategy, f"{package}.strategies:DeepSpeedStrategy") for package in _PACKAGES):
            self._say(trainer, "No preflight: DeepSpeed writes its own checkpoints.")
        elif is_url(directory):
            if findings := verdict([Save(At(), Sink.LIGHTNING, (), Path(directory), "Trainer", True, wrapper)]):
                raise refusal(findings)  # under FSDP, Lightning mistakes it for a folder
            self._say(trainer, f"No preflight: Lightning writes to {masked(directory)} in a way of its own.")
        else:
            schedulers = (config.scheduler for config in trainer.lr_scheduler_configs)
            state = {
                "model": trainer.model,
                "optimizers": list(trainer.optimizers),
                "schedulers": [each for each in schedulers if not _needs_pickle(each.state_dict())],
            }
            # Lightning writes to rank 0's directory, and the others may have made up another version number.
            directory = strategy.broadcast(directory)
            preflight(
                state, directory, "sharded" if private.frameworks.saves_directory(strategy) else "full", self._timeout
            )

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        """It neither communicates nor raises: the ranks are in the middle of Lightning's own save."""
        scrubber = Scrubber()
        for owner in (pl_module, trainer.datamodule):
            if owner is not None:
                hyperparameters.scrub(checkpoint, owner, scrubber)
        for key, value in list(checkpoint.items()):
            if key not in _TENSORS:
                checkpoint[key] = scrubber.spare(value, (key,))
        for message in _remarks(scrubber):
            self._say(trainer, message)

    def _say(self, trainer: Any, message: str) -> None:
        if trainer.is_global_zero and message not in self._said:
            self._said.add(message)
            warn(message)


def _needs_pickle(state: object) -> bool:
    """Lightning can save it, and the guard, which stores no pickled code, cannot."""
    return trials.pickles(state) and not trials.loads_safely(state)


def _remarks(scrubber: Scrubber) -> Iterator[str]:
    def named(found: dict[Keys, str]) -> str:
        return listing((f"{spell(keys, 'checkpoint')} ({kind})" for keys, kind in found.items()), 50)

    if scrubber.removed:
        yield (
            f"Taken out of the saved hyperparameters, since they would not save or load: {named(scrubber.removed)}. "
            "Pass them to `load_from_checkpoint`; `save_hyperparameters(ignore=[...])` silences this."
        )
    if scrubber.converted:
        yield f"Saved as plain data, and so they will be loaded: {named(scrubber.converted)}."
    if scrubber.kept:
        yield f"Saved as they are, so loading will need `weights_only=False`: {named(scrubber.kept)}."
