"""The `fsdplint` command."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from fsdplint.cli import terminal
from fsdplint.cli.commands import fsdplint
from fsdplint.project.settings import SettingsError

_FAULT = 2
_INTERRUPTED = 130


def main() -> NoReturn:
    if sys.argv[1:2] not in (["server"], ["inspect"], ["rehearse"]):
        gc.disable()  # a check keeps nearly all that it makes until it exits
    status = run(sys.argv[1:])
    gc.freeze()  # the interpreter's last collection would walk every syntax tree once more
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """The exit status. It is never 1 for a fault, so that CI cannot mistake one for findings."""
    try:
        return int(fsdplint.main(list(arguments), "fsdplint", standalone_mode=False) or 0)
    except SystemExit as stop:
        return int(stop.code or 0)
    except click.Abort:
        return _INTERRUPTED
    except click.UsageError as error:
        terminal.complain(error.format_message())
        terminal.say(f"See `{error.ctx.command_path if error.ctx else 'fsdplint'} --help`.")
    except click.ClickException as error:
        terminal.complain(error.format_message())
    except SettingsError as error:
        terminal.complain(str(error))
    except OSError as error:
        name = "" if error.filename is None else f"{os.fsdecode(error.filename)}: "
        terminal.complain(f"{name}{error.strerror or error}")
    except Exception:
        import traceback

        traceback.print_exc()
        terminal.complain("this is a fault in fsdplint, not in your code. Please report it, with the lines above.")
    return _FAULT
