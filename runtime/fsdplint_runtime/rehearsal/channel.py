"""The connection to the driver. Each thread has its own, so that an answer reaches the thread that waits for it."""

from __future__ import annotations

import os
import socket
import sys
import threading
from types import FrameType

from fsdplint_rules.rehearsal import Message, encode
from fsdplint_runtime.watch import frames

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
    user = frames.users_frame(frame or sys._getframe())
    return f"{os.path.abspath(user.f_code.co_filename)}:{user.f_lineno}" if frames.is_users(user) else ""
