"""`fsdplint server`: the language server."""

from __future__ import annotations

import sys


def serve() -> None:
    """Speak the Language Server Protocol on standard input and output, until the editor leaves."""
    try:
        import pygls.lsp.server  # noqa: F401
    except ImportError:
        print(
            f"error: the language server needs pygls 2 or later, which {sys.executable} cannot import. "
            'Install fsdplint with its `lsp` extra, or run: pip install "pygls>=2"',
            file=sys.stderr,
        )
        raise SystemExit(2) from None
    from fsdplint.server.protocol import create_server

    # A stray print would corrupt the stream.
    wire, sys.stdout = sys.stdout, sys.stderr
    create_server().start_io(sys.stdin.buffer, wire.buffer)
