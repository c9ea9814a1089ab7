"""The `inspect` command."""

from __future__ import annotations

import sys

import click


@click.command()
@click.argument("path", metavar="CHECKPOINT")
@click.option("--output-format", type=click.Choice(["tree", "json"]), default="tree", show_default=True)
@click.option("--no-limits", is_flag=True, help="Read a trusted checkpoint that is past the limits on size.")
def inspect(path: str, output_format: str, no_limits: bool) -> None:
    """Show what a checkpoint holds, and whether it is sound.

    Reads torch.save and safetensors files, and the directories of DCP, Lightning, Hugging Face, DeepSpeed and
    fsdplint's guard. Needs no torch, and runs no pickled code.

    Exits with 0 when it is sound, 1 with findings, and 2 when it is not a checkpoint, or not all of it could be read.
    """
    # Imported here so that the other commands do not pay for them.
    from fsdplint.checkpoints import display
    from fsdplint.checkpoints.limits import UNLIMITED, Limits, Refusal
    from fsdplint.checkpoints.verdict import examine
    from fsdplint.reports.escaping import printable

    try:
        checkpoint = examine(path, UNLIMITED if no_limits else Limits())
    except Refusal as refusal:
        click.echo(printable(f"error: cannot inspect {path}: {refusal}"), err=True)
        sys.exit(2)
    text = (
        display.as_json(path, checkpoint) if output_format == "json" else "\n".join(display.as_tree(path, checkpoint))
    )
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding))
    sys.exit(1 if checkpoint.problems else 2 if checkpoint.unread else 0)
