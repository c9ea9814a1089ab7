"""The `inspect` and `diff` commands. Each imports its work only when it runs, so that the others do not pay for it."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable
from typing import NoReturn

import click

from fsdplint.checkpoints.limits import UNLIMITED, Limits, Refusal
from fsdplint.reports.escaping import printable

_no_limits = click.option(
    "--no-limits", is_flag=True, help="Read a trusted checkpoint that is past the limits on size."
)


@click.command()
@click.argument("path", metavar="CHECKPOINT")
@click.option("--depth", type=click.IntRange(min=0), metavar="N", help="Show N levels of the tree, with every key.")
@click.option("--output-format", type=click.Choice(["tree", "json"]), default="tree", show_default=True)
@_no_limits
def inspect(path: str, depth: int | None, output_format: str, no_limits: bool) -> None:
    """Show what a checkpoint holds, and whether it is sound.

    Reads torch.save and safetensors files, and the directories of DCP, Lightning, Hugging Face, DeepSpeed and
    fsdplint's guard. Given a folder of checkpoints, lists them and names the newest sound one. CHECKPOINT is a path
    or a URL, such as s3://bucket/run. Needs no torch, and runs no pickled code.

    Exits with 0 when it is sound, 1 with findings, and 2 when it is not a checkpoint, or not all of it could be read.
    """
    from fsdplint.checkpoints.remote import StoreError

    try:
        _inspect(path, depth, UNLIMITED if no_limits else Limits(), as_json=output_format == "json")
    except StoreError as error:
        _refuse(str(error))


def _inspect(name: str, depth: int | None, limits: Limits, *, as_json: bool) -> NoReturn:
    from fsdplint.checkpoints import display, listing
    from fsdplint.checkpoints.remote import locate
    from fsdplint.checkpoints.summary import summarize
    from fsdplint.checkpoints.verdict import examine

    path = locate(name)
    if listing.is_run(path):
        run = listing.list_run(path, limits)
        _finish([display.listing_as_json(name, run)] if as_json else display.listing_as_text(name, run), run.status)
    try:
        checkpoint = examine(path, limits)
        summary = summarize(path, checkpoint, limits)
    except Refusal as refusal:
        _refuse(f"cannot inspect {name}: {refusal}")
    within = listing.list_within(path, checkpoint, limits)
    if as_json:
        _finish([display.as_json(name, checkpoint, summary, within)], checkpoint.status)
    _finish(display.as_tree(name, checkpoint, summary, depth, within), checkpoint.status)


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--only", multiple=True, metavar="PATH", help="Compare only these keys, such as `model`. It may hold `*`."
)
@click.option("--ignore", multiple=True, metavar="PATH", help="Leave out these keys, such as '*rng*'.")
@click.option("--exact-keys", is_flag=True, help="Do not match keys across wrapper prefixes or formats' names.")
@click.option("--all", "everything", is_flag=True, help="List every difference, not the first of each kind.")
@click.option("--output-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@_no_limits
def diff(
    a: str,
    b: str,
    only: tuple[str, ...],
    ignore: tuple[str, ...],
    exact_keys: bool,
    everything: bool,
    output_format: str,
    no_limits: bool,
) -> None:
    """Compare two checkpoints, of any formats and world sizes.

    Shows the keys on one side only, other shapes and types, and the tensors and values that differ. A and B are paths
    or URLs. Needs no torch, and runs no pickled code.

    Exits with 0 when they are equal, 1 when they differ, and 2 when one is unreadable, or nothing differs but not all
    could be compared.
    """
    from fsdplint.checkpoints.diff import display
    from fsdplint.checkpoints.diff.comparison import Selection, compare
    from fsdplint.checkpoints.remote import StoreError

    gc.enable()  # the linter runs without it, but each archive that is opened leaves a cycle
    try:
        result = compare(a, b, UNLIMITED if no_limits else Limits(), Selection(only, ignore), exact_keys=exact_keys)
    except (Refusal, StoreError) as refusal:
        _refuse(str(refusal))
    lines = [display.as_json(result)] if output_format == "json" else display.as_text(result, everything=everything)
    _finish(lines, ("equal", "different", "inconclusive").index(result.verdict))


def _finish(lines: Iterable[str], status: int) -> NoReturn:
    encoding = sys.stdout.encoding or "utf-8"
    click.echo("\n".join(lines).encode(encoding, "replace").decode(encoding))
    sys.exit(status)


def _refuse(reason: str) -> NoReturn:
    click.echo(printable(f"error: {reason}"), err=True)
    sys.exit(2)
