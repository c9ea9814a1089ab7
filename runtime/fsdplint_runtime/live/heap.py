"""Finds objects that the caller did not pass. A scan costs about a tenth of a second, so it is a last resort."""

from __future__ import annotations

import functools
import gc

from torch import nn
from torch.optim import Optimizer

from fsdplint_runtime import private


class Heap:
    """Scans at most once, when first asked. FSDP keeps no link from a module or a parameter up to its unit."""

    @functools.cached_property
    def _found(self) -> list[nn.Module | Optimizer]:
        # `isinstance` would read `__class__`, which runs the code of proxies and lazy modules.
        wanted = (nn.Module, Optimizer)
        return [value for value in gc.get_objects() if issubclass(type(value), wanted)]

    @functools.cached_property
    def modules(self) -> list[nn.Module]:
        return [value for value in self._found if isinstance(value, nn.Module) and private.modules.is_built(value)]

    @functools.cached_property
    def optimizers(self) -> list[Optimizer]:
        return [value for value in self._found if isinstance(value, Optimizer) and "state" in vars(value)]

    @functools.cached_property
    def units(self) -> list[nn.Module]:
        return [module for module in self.modules if private.fsdp.is_unit(module)]
