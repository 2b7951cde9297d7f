"""Where copies lie. A space in the path breaks Makefiles, and a long one leaves no room for Unix sockets."""

import fcntl
import hashlib
import os
import re
import stat
from contextlib import suppress

from stagedoor.actors.draft.tree import Tree, remove_folder
from stagedoor.runtime.paths import lies_in

_FIT = re.compile(r"[\w./-]{1,48}", re.ASCII)
_OWNER = "state"  # a symlink to the state folder that they belong to


def elsewhere() -> str:
    """For the copies of all state folders whose own path is unfit. Unlike /tmp, it is on a disk."""
    return os.path.realpath("/var/tmp") + f"/stagedoor-{os.geteuid()}"


def copies_folder(state: str) -> str:
    if _FIT.fullmatch(state):
        return f"{state}/copies"
    return f"{elsewhere()}/{hashlib.sha256(os.fsencode(state)).hexdigest()[:8]}"


def make_copies_folder(state: str) -> str:
    """Blocks. Another user may have taken the name in /var/tmp, and then an unfit path must do."""
    folder = copies_folder(state)
    if not lies_in(folder, state):
        with suppress(OSError):
            os.mkdir(elsewhere(), 0o700)
        if is_ours(elsewhere()):
            _hold(folder)
            with suppress(FileExistsError):
                os.symlink(state, f"{folder}/{_OWNER}")
            return folder
    os.makedirs(f"{state}/copies", exist_ok=True)
    return f"{state}/copies"


def remove_orphans(state: str, drafts: str) -> None:
    """Blocks. The copies of drafts that are gone, and of whole state folders that are."""
    own = copies_folder(state)
    if lies_in(own, state) or is_ours(elsewhere()):
        for name in Tree(own).entries("").keys() - {_OWNER}:
            if not os.path.exists(f"{drafts}/{name}"):
                remove_folder(f"{own}/{name}")
    for entry in list(os.scandir(elsewhere())) if is_ours(elsewhere()) else ():
        if os.path.islink(link := f"{entry.path}/{_OWNER}") and not os.path.exists(link):
            _remove_unless_held(entry.path)


def _hold(folder: str) -> None:
    """Make it, and keep it until this process ends: one with other mounts may not see our state folder."""
    while True:
        with suppress(FileNotFoundError):  # it was being removed
            os.makedirs(folder, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            if os.path.isdir(folder):
                return
            os.close(descriptor)


def _remove_unless_held(folder: str) -> None:
    with suppress(BlockingIOError, FileNotFoundError), Tree(folder).folder("") as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove_folder(folder)


def is_ours(folder: str) -> bool:
    with suppress(OSError):
        return (status := os.lstat(folder)).st_uid == os.geteuid() and stat.S_ISDIR(status.st_mode)
    return False
