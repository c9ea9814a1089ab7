"""The connection to the driver. Each thread has its own, so that an answer reaches the thread that waits for it."""

from __future__ import annotations

import os
import socket
import sys
import threading
from collections.abc import Iterable
from types import FrameType

from fsdplint_rules.rehearsal import Message, encode
from fsdplint_runtime.watch import frames

_INSTALLED = (os.path.join(sys.prefix, "lib"), os.path.join(sys.prefix, "bin"))
_address = ""
_threads = threading.local()


def open_to(address: str) -> None:
    global _address
    _address = address
    os.register_at_fork(after_in_child=lambda: vars(_threads).clear())


def tell(message: Message) -> None:
    try:
        if not hasattr(_threads, "connection"):
            _threads.connection = socket.socket(socket.AF_UNIX)
            _threads.connection.settimeout(None)  # the job may have set a default
            _threads.connection.connect(_address)
        _threads.connection.sendall(f"{encode(message)}\n".encode())
    except OSError:
        os._exit(1)  # the driver has gone


def ask(message: Message) -> None:
    """Returns when the driver lets the job go on."""
    tell(message)
    if not _threads.connection.recv(1):
        os._exit(1)


def position() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    dist = sys.modules.get("torch.distributed")
    if dist and hasattr(dist, "is_initialized") and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    rank, ranks = os.environ.get("RANK", os.environ.get("LOCAL_RANK", "")), os.environ.get("WORLD_SIZE", "")
    return int(rank) if rank.isdigit() else 0, int(ranks) if ranks.isdigit() else 1


def site(frame: FrameType | None = None) -> str:
    """The user's line that leads to a frame, by default to this call."""
    user = blamed(frames.outwards(frame or sys._getframe()))
    return f"{os.path.abspath(user.f_code.co_filename)}:{user.f_lineno}" if user else ""


def blamed(outwards: Iterable[FrameType]) -> FrameType | None:
    """The nearest frame of the user's own files. An installed trainer has none, and then any but a framework's does."""
    users = list(filter(frames.is_users, outwards))
    own = [frame for frame in users if not frame.f_code.co_filename.startswith(_INSTALLED)]
    return next(iter(own or users), None)
