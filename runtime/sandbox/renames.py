"""Renames folders that an overlay will not. Loaded for every command.

In a user namespace, overlayfs answers `EXDEV` for a folder that the real disk has. `mv` then copies, but
`git mv` and most libraries give up. So each rename is seen here first, and such a folder is moved by entry.
"""

import errno
import os
import stat

from stagedoor.runtime.sandbox.held import Held, next_held, signed
from stagedoor.runtime.sandbox.launcher import AT_FDCWD, call
from stagedoor.runtime.sandbox.seccomp import NUMBERS

_NO_REPLACE = 1


def serve(listener: int) -> None:
    """The caller of this has no more rights than the command."""
    while held := next_held(listener):
        try:
            failure = _rename_folder(held)
        except (OSError, ValueError, RecursionError):
            failure = None
        held.answer(None if failure is None else 0, failure or 0)


def _rename_folder(held: Held) -> int | None:
    """Gives 0 or an errno. None, or an error, leaves the call to the kernel."""
    first, second, third, fourth, fifth, _ = held.arguments
    ends = [(first, second), (third, fourth)]
    if held.name == "rename":
        ends = [(AT_FDCWD, first), (AT_FDCWD, second)]
    flags = signed(fifth) if held.name == "renameat2" else 0
    source = _path(held, *ends[0])
    if flags & ~_NO_REPLACE or not stat.S_ISDIR((status := os.lstat(source)).st_mode):
        return None
    target = _path(held, *ends[1])
    own_mounts = os.path.samefile(f"/proc/{held.thread}/ns/mnt", "/proc/self/ns/mnt")
    if not (own_mounts and os.path.samefile(f"/proc/{held.thread}/root", "/")):
        return None  # its paths mean something else here
    try:
        call("rename", "syscall", NUMBERS["renameat2"], AT_FDCWD, source, AT_FDCWD, target, flags)
    except OSError as error:
        devices = {os.stat(os.path.dirname(path)).st_dev for path in (source, target)}
        if error.errno != errno.EXDEV or devices != {status.st_dev}:
            raise
        try:
            if os.path.lexists(target):
                os.rmdir(target)
            _move_by_entry(source, target)
        except OSError as cause:
            return cause.errno
    return 0


def _path(held: Held, folder: int, address: int) -> bytes:
    parent, name = os.path.split(held.text(address).rstrip(b"/"))
    if not name:
        raise ValueError
    return held.find(signed(folder), parent).encode() + b"/" + name


def _move(source: bytes, target: bytes) -> None:
    try:
        os.rename(source, target)
    except OSError as error:  # a read-only folder cannot change its parent
        if error.errno not in (errno.EXDEV, errno.EACCES) or not stat.S_ISDIR(os.lstat(source).st_mode):
            raise
        _move_by_entry(source, target)


def _move_by_entry(source: bytes, target: bytes) -> None:
    """All of it or, after a failure, none. Every file is at all times in one of the two."""
    status = os.lstat(source)
    os.mkdir(target, 0o700)
    try:
        if ~status.st_mode & stat.S_IRWXU:
            os.chmod(source, status.st_mode | stat.S_IRWXU)
        for name in os.listdir(source):
            _move(source + b"/" + name, target + b"/" + name)
        os.rmdir(source)
    except (OSError, RecursionError):
        for name in os.listdir(target):
            _move(target + b"/" + name, source + b"/" + name)
        os.rmdir(target)
        os.chmod(source, status.st_mode)
        raise
    os.chmod(target, status.st_mode)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
