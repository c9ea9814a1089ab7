"""Refuses other hosts at once and by name. The kernel's confinement, where there is one, stops what this misses."""

from __future__ import annotations

import ipaddress
import os
import socket
import sys
from typing import Any

from fsdplint_rules.rehearsal import Blocked
from fsdplint_runtime.rehearsal import channel

_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname")
_SENDS = ("socket.connect", "socket.sendto")


def install() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _LOOKUPS:
        host, port = arguments[0], None
    elif event in _SENDS and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
    else:
        return
    name = os.fsdecode(host) if isinstance(host, str | bytes) else ""
    if not _is_here(name):
        channel.tell(Blocked(name))
        message = f"a rehearsal reaches no other host, so not {name}"
        raise socket.gaierror(socket.EAI_NONAME, message) if port is None else ConnectionRefusedError(message)


def _is_here(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() in ("", "localhost", socket.gethostname().lower())
    return address.is_loopback or address.is_unspecified
