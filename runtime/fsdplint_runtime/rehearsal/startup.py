"""The job imports this file as `sitecustomize`. It must stay valid for a Python that is too old for the rest."""

import importlib.machinery
import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    # This file hides the environment's own, such as Debian's or that of a coverage tool.
    hidden = importlib.machinery.PathFinder.find_spec(__name__, [p for p in sys.path if os.path.abspath(p) != here])
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
    if sys.hexversion >= 0x030A0000:
        sys.path.append(os.path.join(here, "fallback"))  # what the rules import, should the job's environment lack it
        from fsdplint_runtime.rehearsal.installation import install

        install()


if __name__ == "sitecustomize":
    _start()
