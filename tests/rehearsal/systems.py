"""Makes a child process meet a system that grants less. Each function suits `preexec_fn`."""

import ctypes
import errno
import os
import platform
import struct

libc = ctypes.CDLL(None, use_errno=True)
UNSHARE = {"x86_64": 272, "aarch64": 97}.get(platform.machine())
LANDLOCK = 444


def ordinary_user():
    """User 1000 of a new namespace, who keeps this user's files but loses all privileges as a program starts."""
    user, group = os.geteuid(), os.getegid()
    if user == 0:
        assert libc.unshare(0x10000000) == 0
        for name, text in (("setgroups", "deny"), ("uid_map", f"1000 {user} 1"), ("gid_map", f"1000 {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)


def without_namespaces():
    _refuse(UNSHARE)


def without_landlock():
    _refuse(LANDLOCK)


def without_either():
    _refuse(UNSHARE, LANDLOCK)


def _refuse(*calls):
    """With a seccomp filter, as a container does."""
    program = [(0x20, 0, 0, 0)]
    for call in calls:
        program += [(0x15, 0, 1, call), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    code = ctypes.create_string_buffer(
        b"".join(struct.pack("HBBI", *each) for each in [*program, (6, 0, 0, 0x7FFF0000)])
    )
    assert libc.prctl(38, 1, 0, 0, 0) == 0
    assert libc.prctl(22, 2, struct.pack("HP", len(program) + 1, ctypes.addressof(code)), 0, 0) == 0
