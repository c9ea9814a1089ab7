"""The commands and their options. Each imports its work only when it runs, to keep start-up short."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from fsdplint import __version__
from fsdplint.project.settings import SEVERITIES, SHARDINGS
from fsdplint.reports.formats import FORMATS

_Command = Callable[..., int]
_ON_DISK = ("inspect", "diff")


class _Commands(click.Group):
    """Whatever does not start with a command is meant for `check`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *_ON_DISK]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _ON_DISK:
            return self.commands.get(cmd_name)
        from fsdplint.checkpoints.command import diff, inspect

        return inspect if cmd_name == "inspect" else diff

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.list_commands(ctx), "-h", "--help", "-V", "--version"):
            args = ["check", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, "-V", "--version", message="fsdplint %(version)s")
def fsdplint() -> None:
    """Find the checkpoint faults that crash, hang or corrupt FSDP training, before launch.

    `fsdplint PATH` is short for `fsdplint check PATH`.
    """


def _project_options(command: _Command) -> _Command:
    options = (
        click.argument("paths", nargs=-1, metavar="[PATH]..."),
        click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out files, as .gitignore would."),
        click.option("--config", metavar="FILE", help="Read the settings from this TOML or YAML file."),
        click.option("--target-version", multiple=True, metavar="PACKAGE==VERSION", help="The version to judge by."),
        click.option("--sharding", type=click.Choice(SHARDINGS, case_sensitive=False), help="How the job is launched."),
        click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
        click.option("-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Most processes to use."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _listing_format(command: _Command) -> _Command:
    return click.option("--output-format", type=click.Choice(("text", "json")), default="text")(command)


@fsdplint.command()
@click.option("--fix", is_flag=True, help="Apply the safe fixes, and report what remains.")
@click.option("--unsafe-fixes", is_flag=True, help="With --fix or --diff, include the unsafe fixes.")
@click.option("--diff", is_flag=True, help="Print the fixes as a patch, and change no file.")
@click.option("--select", multiple=True, metavar="RULES", help="Report only these codes, prefixes or names.")
@click.option("--extend-select", multiple=True, metavar="RULES", help="Report these as well, such as FSDP002.")
@click.option("--ignore", multiple=True, metavar="RULES", help="Do not report these.")
@click.option("--fail-on", type=click.Choice(SEVERITIES), help="The least severity that fails.  [default: error]")
@click.option("--baseline", metavar="FILE", help="Report only what this file does not hold. A missing one is written.")
@click.option("--update-baseline", is_flag=True, help="Accept the present findings into the baseline.")
@click.option("--output-format", type=click.Choice(FORMATS), default="full", show_default=True)
@click.option("-o", "--output-file", metavar="FILE", help="Write the report here.")
@click.option("--stdin-filename", metavar="FILE", help="The file that standard input stands for.")
@_project_options
def check(**options: Any) -> int:
    """Check files and folders.

    The default PATH is the current folder, and "-" is standard input. The whole project is followed either way.

    Exit status: 0 for nothing at or above --fail-on, 1 for findings, 2 for wrong usage, bad settings or a fault.
    """
    from fsdplint.cli.check import run_check
    from fsdplint.cli.options import Options

    return run_check(Options(**options))


@fsdplint.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("--resume-args", metavar="ARGS", help="Add these for the resumed run, such as '--resume {checkpoint}'.")
@click.option("--resume", metavar="COMMAND", help="Or resume with this whole command.")
@click.option("--ranks", type=click.IntRange(1, 16), default=2, show_default=True, help="Most ranks to start.")
@click.option("--steps", type=click.IntRange(1, 500), default=4, show_default=True, help="Fewest steps to compare.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=300,
    show_default=True,
    metavar="S",
    help="Seconds for each run. The job has a tenth of that, from its first step, to save.",
)
@click.option("--checkpoint-glob", metavar="GLOB", help="Only these files or folders are checkpoints.")
@click.option("--link", multiple=True, metavar="DATA", help="Give the job this file or folder as it is, read-only.")
@click.option("--stub", multiple=True, metavar="MODULE", help="Let the job import this GPU-only package, not run it.")
@click.option("--keep", metavar="DIR", help="Put the output of each run, and the checkpoints, in this new folder.")
@click.option("--allow", multiple=True, metavar="KINDS", help="Show these kinds of fault, such as data,rng, but pass.")
@click.option("--unconfined", is_flag=True, help="Do not ask first where the job's writes cannot be confined.")
@click.option(
    "--output-format", type=click.Choice(("full", "json", "github", "junit")), default="full", show_default=True
)
def rehearse(**options: Any) -> int:
    """Prove a job's resume on CPU ranks, before it gets a GPU.

    Runs COMMAND in a scratch copy of the current folder, resumes it from its own checkpoints and from interrupted
    saves, and says what was lost. Give it a tiny model, local data and a short save interval.

    Exit status: 0 when the resume is exact, 1 for faults, 2 for no verdict.
    """
    from fsdplint.cli.rehearse import run_rehearsal

    return run_rehearsal(**options)


@fsdplint.command()
@_listing_format
def rules(output_format: str) -> int:
    """List the rules: where each runs, and whether it has a fix."""
    from fsdplint.cli.catalogue import list_rules

    list_rules(as_json=output_format == "json")
    return 0


@fsdplint.command()
@click.argument("rule")
def explain(rule: str) -> int:
    """Explain a RULE, given by its code or name."""
    from fsdplint.cli.catalogue import explain_rule

    explain_rule(rule)
    return 0


@fsdplint.command()
@_listing_format
@_project_options
def sites(**options: Any) -> int:
    """List every wrap, save and load found, and what is known of it."""
    from fsdplint.cli.options import Options
    from fsdplint.cli.sites import list_sites

    list_sites(Options(**options))
    return 0


@fsdplint.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # many editors pass it unasked
def server() -> int:
    """Run the language server on standard input and output."""
    from importlib.util import find_spec

    if find_spec("pygls") is None:
        raise click.ClickException("the language server needs pygls: install fsdplint with its `lsp` extra")
    from fsdplint.server import serve

    serve()
    return 0
