"""`python -m fsdplint.runtime train.py`: run a script under `watch()`, with no edit."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from fsdplint_runtime.watch import watch


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m fsdplint.runtime",
        description="Run a training script, and check its checkpoint calls as it makes them.",
        allow_abbrev=False,
    )
    parser.add_argument("--mode", choices=("warn", "raise"), default="warn", help="what a finding does (default: warn)")
    parser.add_argument("--timeout", type=float, default=300, help="seconds to wait for an absent rank (default: 300)")
    parser.add_argument("--module", action="store_true", help="take the script as a module name, like `python -m`")
    # `torch.distributed.launch` puts this before the script's name, though it is meant for the script.
    parser.add_argument("--local-rank", "--local_rank", help=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="script [argument ...]")
    options = parser.parse_args()
    if not options.command:
        parser.error("name the script to run")
    script, *arguments = options.command
    if not options.module and not os.path.exists(script):
        parser.error(f"cannot open {script!r}: no such file")
    try:
        watch(options.mode, options.timeout)
    except ValueError as error:
        parser.error(str(error))
    launcher = [] if options.local_rank is None else [f"--local-rank={options.local_rank}"]
    sys.argv = [script, *launcher, *arguments]
    if options.module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
        return
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    runpy.run_path(os.path.abspath(script), run_name="__main__")


if __name__ == "__main__":
    main()
