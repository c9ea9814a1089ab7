"""Linux's namespaces and Landlock, which an ordinary user may apply to a process and all that it starts.

Either keeps the job from the user's files. Containers and some distributions forbid namespaces, and older kernels
lack Landlock.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from fsdplint.project.roots import is_within
from fsdplint.rehearsal.sandbox.disk import Disk

_libc = ctypes.CDLL(None, use_errno=True)
_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE, _AT_RECURSIVE, _AT_FDCWD, _READ_ONLY = 0x1000, 0x4000, 0x40000, 0x8000, -100, 1
_MOUNT_SETATTR, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 442, 444, 445, 446
_SET_INTERFACE_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41
_NO_NEW_PRIVILEGES, _CHILD_SUBREAPER = 38, 36
_WRITE_FILE, _TRUNCATE, _CONNECT_TCP, _SCOPE_SIGNALS = 1 << 1, 1 << 14, 1 << 1, 1 << 1
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))  # remove, make and move
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts")  # so no GPU either


@dataclass(frozen=True)
class Confinement:
    namespaces: int = 0  # the flags of `unshare`
    landlock: int = 0  # the version of its interface

    @property
    def writes(self) -> bool:
        return bool(self.namespaces or self.landlock)

    @property
    def own_pids(self) -> bool:
        return bool(self.namespaces & _NEW_PIDS)

    def enter(self, disk: Disk) -> None:
        """For a forked process. With `own_pids`, its first child must call `settle`."""
        if not self.namespaces:
            return
        _unshare(self.namespaces)
        _mount("/", disk.originals, _BIND | _RECURSIVE)
        _mount(disk.writable, disk.writable, _BIND)
        for folder in disk.mounts():
            if is_within(disk.scratch, folder):
                _mount(disk.scratch, disk.twin(disk.scratch), _BIND | _RECURSIVE)
            _mount(disk.twin(folder), folder, _BIND | _RECURSIVE)
        _set_read_only("/", True)
        for folder in (disk.writable, *disk.mounts()):
            _set_read_only(folder, False)
        if not any(is_within(path, "/dev/shm") for path in (disk.scratch, *disk.opened)):
            _mount("tmpfs", "/dev/shm", 0, "tmpfs")
        else:
            _set_read_only("/dev/shm", False)

    def settle(self) -> None:
        """Makes this process the one that inherits every orphan of the job."""
        if self.own_pids:
            _mount("proc", "/proc", 0, "proc")
        elif sys.platform == "linux":
            _call(_libc.prctl(_CHILD_SUBREAPER, 1, 0, 0, 0))

    def restrict(self, disk: Disk) -> None:
        """For the job's first process, just before it starts."""
        if not self.landlock:
            return
        to_file = _WRITE_FILE | (_TRUNCATE if self.landlock >= 3 else 0)
        # Landlock knows ports, not hosts. Hubs and trackers listen below 1024, and a job's ranks above.
        ports = _CONNECT_TCP if self.landlock >= 4 and not self.namespaces else 0
        handled = struct.pack("3Q", to_file | _CHANGE_FOLDER, ports, _SCOPE_SIGNALS if self.landlock >= 6 else 0)
        rules = _syscall(_CREATE_RULESET, handled, len(handled), 0)
        folders = [disk.writable, "/dev/shm", *(disk.mounts() if self.namespaces else ())]
        for path in filter(os.path.exists, (*folders, *_DEVICES)):
            allowed = to_file | (_CHANGE_FOLDER if path in folders else 0)
            _syscall(_ADD_RULE, rules, 1, struct.pack("=Qi", allowed, os.open(path, os.O_PATH)), 0)
        for port in range(1024, 1 << 16) if ports else ():
            _syscall(_ADD_RULE, rules, 2, struct.pack("2Q", ports, port), 0)
        _call(_libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
        _syscall(_RESTRICT_SELF, rules, 0)


def probe() -> Confinement:
    if sys.platform != "linux":
        return Confinement()
    version = _libc.syscall(ctypes.c_long(_CREATE_RULESET), None, ctypes.c_long(0), ctypes.c_long(1))
    basic = _NEW_MOUNTS | _NEW_NETWORK | _NEW_IPC
    # In a user namespace, root could no longer read other users' files.
    choices = [basic | user | pids for user in (0, _NEW_USER) for pids in (_NEW_PIDS, 0)]
    # The first version of Landlock refuses every rename between folders.
    return Confinement(next(filter(_works, choices), 0), version if version >= 2 else 0)


def _works(flags: int) -> bool:
    """Some systems grant a namespace, and then no right in it."""
    if not (child := os.fork()):
        status = 1
        try:
            _unshare(flags)
            _set_read_only("/", True)
            _mount("tmpfs", "/dev/shm", 0, "tmpfs")
            if first := os.fork():
                status = int(bool(os.waitpid(first, 0)[1]))
            else:
                Confinement(flags).settle()
                status = 0
        finally:
            os._exit(status)
    return not os.waitpid(child, 0)[1]


def _unshare(flags: int) -> None:
    user, group = os.geteuid(), os.getegid()
    _call(_libc.unshare(flags))
    maps: Sequence[tuple[str, str]] = (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    )
    for name, text in maps if flags & _NEW_USER else ():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _mount("none", "/", _PRIVATE | _RECURSIVE)  # no mount made here shows outside
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING))


def _mount(source: str, target: str, flags: int, kind: str = "") -> None:
    _call(_libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None), target)


def _set_read_only(path: str, on: bool) -> None:
    """On for all mounts beneath the path; off for the one that is there."""
    change = struct.pack("4Q", _READ_ONLY if on else 0, 0 if on else _READ_ONLY, 0, 0)
    _syscall(_MOUNT_SETATTR, _AT_FDCWD, os.fsencode(path), _AT_RECURSIVE if on else 0, change, len(change))


def _syscall(*arguments: int | bytes) -> int:
    return _call(_libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))


def _call(result: int, path: str | None = None) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    return result
