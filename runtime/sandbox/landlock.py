"""Landlock: which files a process may read and write. Loaded for every command."""

import os
import stat
import sys

from stagedoor.runtime.sandbox.launcher import call

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # the same on every architecture
# The versions that brought each. Before the first, any file could be emptied.
TRUNCATE_VERSION, SIGNALS_VERSION, SOCKETS_VERSION = 3, 6, 9

EXECUTE, WRITE_FILE, READ_FILE, READ_FOLDER = 1, 2, 4, 8
MAKE_DEVICES, REFER, TRUNCATE, CONNECT = 1 << 6 | 1 << 11, 1 << 13, 1 << 14, 1 << 16
EVERYTHING = (1 << 15) - 1
READ, WRITE = EXECUTE | READ_FILE, EVERYTHING & ~MAKE_DEVICES
OF_A_FILE = READ | WRITE_FILE | TRUNCATE | CONNECT
SCOPE_SIGNALS = 2

# The rest of /dev is hidden: it has the person's terminals and, for root, the disks.
DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "shm")]


def version() -> int:
    """0 if the kernel has no Landlock."""
    try:
        return call("asking for Landlock", "syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict_files(
    writable: list[str], hidden: list[str], readable: list[str], protected: list[str], *, signals: bool
) -> None:
    """Restrict this process for good. With `signals`, it can signal only what it starts."""
    ruleset = _create(EVERYTHING, SCOPE_SIGNALS if signals else 0)
    # A right holds for all below its folder, so to hide a folder's names would hide those of all above it.
    _allow(ruleset, "/", READ_FOLDER)
    for path in ("/", *readable):
        _allow_around(ruleset, path, READ, [*hidden, "/dev"])
    for path in (*writable, *DEVICES):
        _allow_around(ruleset, path, WRITE, [*hidden, *protected, "/dev"])
    _enforce(ruleset)


def restrict_sockets(folders: list[str]) -> None:
    """From now on, connect to no Unix socket of another process outside `folders`, if the kernel can."""
    if version() >= SOCKETS_VERSION:
        ruleset = _create(CONNECT | REFER, 0)
        _allow(ruleset, "/", REFER)  # which any ruleset forbids unless it says otherwise
        for folder in folders:
            _allow(ruleset, folder, CONNECT)
        _enforce(ruleset)


def _create(rights: int, scopes: int) -> int:
    packed = b"".join(number.to_bytes(8, sys.byteorder) for number in (rights, 0, scopes))
    return call("starting Landlock", "syscall", CREATE_RULESET, packed, len(packed), 0)


def _allow_around(ruleset: int, path: str, rights: int, hidden: list[str]) -> None:
    """Landlock only lists what is allowed, so a folder that holds something hidden is allowed by entry."""
    if path in hidden:
        return
    prefix = path.rstrip("/") + "/"
    if not (below := [each for each in hidden if each.startswith(prefix)]):
        return _allow(ruleset, path, rights)
    try:
        names = os.listdir(path)
    except OSError:
        return
    for name in names:
        _allow_around(ruleset, prefix + name, rights, below)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        file = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    try:
        mode = os.fstat(file).st_mode
        rights &= -1 if stat.S_ISDIR(mode) else OF_A_FILE
        if not stat.S_ISLNK(mode):
            rule = rights.to_bytes(8, sys.byteorder) + file.to_bytes(4, sys.byteorder)
            call(f"allowing {path}", "syscall", ADD_RULE, ruleset, 1, rule, 0)
    finally:
        os.close(file)


def _enforce(ruleset: int) -> None:
    call("enforcing Landlock", "syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
