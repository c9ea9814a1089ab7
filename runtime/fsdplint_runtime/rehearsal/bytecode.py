"""Keeps compiled modules from one run to the next.

The job cannot write them into its environment, and some installers leave that to the first import.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from typing import Any

from fsdplint_runtime.rehearsal.patches import Function, around


def install(folder: str) -> None:
    @around(SourceFileLoader, "get_code")
    def _(original: Function, loader: SourceFileLoader, name: str) -> Any:
        if sys.pycache_prefix == folder or os.path.exists(cache_from_source(loader.path)):
            return original(loader, name)
        before, sys.pycache_prefix, sys.dont_write_bytecode = (
            (sys.pycache_prefix, sys.dont_write_bytecode),
            folder,
            False,
        )
        try:
            return original(loader, name)
        finally:
            sys.pycache_prefix, sys.dont_write_bytecode = before
