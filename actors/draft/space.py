"""What a draft takes of the disk, and when that is too much. All here blocks.

A disk is low when less than its margin is free. A draft may then add only a quarter of that margin, so the
journal and other drafts go on.
"""

import shutil
import stat
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from stagedoor.actors.draft.settings import OWN_FILES, DraftKey, Settings
from stagedoor.actors.draft.tree import Status, Tree
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.ignores import Ignores
from stagedoor.actors.workspace.paths import is_under_git
from stagedoor.protocol.limits import MIB

_MARGIN_BYTES = 512 * MIB  # or an eighth of a smaller disk
_BLOCK_BYTES = 512
_GRACE_BYTES = MIB  # that a command may write in a full draft, so that one which tidies up can run


class Disk(NamedTuple):
    free: int
    margin: int

    @property
    def is_low(self) -> bool:
        return self.free < self.margin


class Taken(NamedTuple):
    total: int
    recent: int  # in the files that were written since a given time


class Place(NamedTuple):
    """Where the processes of a draft write."""

    key: DraftKey
    settings: Settings
    copy: str | None = None  # of the workspace; only what it has beyond the real folder counts

    @property
    def folder(self) -> str:
        return f"{self.settings.folder}/{self.key.chat}"

    @property
    def workspace(self) -> str:
        return self.copy or f"{self.folder}/{OWN_FILES}"

    @property
    def temps(self) -> list[str]:
        return [f"{self.folder}/temp", f"{self.folder}/caches", f"{self.settings.copies}/{self.key.chat}/t"]


def disk_of(folder: str) -> Disk:
    usage = shutil.disk_usage(folder)
    return Disk(usage.free, min(_MARGIN_BYTES, usage.total // 8))


def tightest_disk(settings: Settings) -> Disk:
    folders = (settings.folder, settings.copies) if settings.kind == "copy" else (settings.folder,)
    return min(map(disk_of, folders), key=lambda disk: disk.free - disk.margin)


def measure(place: Place, since: int) -> Taken:
    total = recent = 0
    real = Tree(place.key.root)
    for top in filter(None, (place.folder, place.temps[-1], place.copy)):
        for path, status in _walk(top):
            size = _size(status)
            if top == place.copy and (original := real.status(path)):
                size = size - _size(original) if status.st_size > original.st_size else 0
            total += size
            recent += size * (status.st_ctime_ns > since and not stat.S_ISDIR(status.st_mode))
    return Taken(total, recent)


def excess(taken: Taken, disk: Disk, settings: Settings) -> str | None:
    """Why the processes that wrote the recent files must stop, if they must."""
    if taken.total > settings.limits.draft_bytes and taken.recent > _GRACE_BYTES:
        return _over_limit(settings)
    if disk.is_low and taken.recent > disk.margin // 4:
        return _low(disk)
    return None


def lack_of_room_to_note(place: Place, since: int, disk: Disk) -> str | None:
    """What processes wrote is stored again: out of a copy, and as a version if it is to be reviewed."""
    found = _walk(place.workspace)
    written = {path: it for path, it in found if it.st_ctime_ns > since and stat.S_ISREG(it.st_mode)}
    small = [path for path, it in written.items() if it.st_size <= place.settings.limits.file_bytes]
    reviewed = {path for path in small if not is_under_git(path)} - Ignores(place.key.root).among(small)
    needed = sum(_size(it) * (bool(place.copy) + (path in reviewed)) for path, it in written.items())
    return _low(disk) if needed > max(disk.free - disk.margin, disk.margin // 4) else None


def check_write(settings: Settings, held: int, size: int) -> None:
    """Raise unless a draft that has `held` bytes may take `size` more."""
    disk = tightest_disk(settings)
    advice = "Remove files from it, or ask the user to accept or discard some."
    if held + size > settings.limits.draft_bytes:
        raise Refusal("draft_full", f"Not written: {_over_limit(settings)}. {advice}")
    if disk.free - size < disk.margin and held + size > disk.margin // 4:
        raise Refusal("draft_full", f"Not written: {_low(disk)}. {advice}")


def copy_guard(settings: Settings, is_cancelled: Callable[[], bool]) -> Callable[[int], None]:
    """For `tree.guarded`: ends a copy that is cancelled, or would take the disk's margin."""

    def guard(size: int) -> None:
        if is_cancelled():
            raise Refusal("no_view", "The copy was cancelled.")
        if size and (disk := tightest_disk(settings)).free - size < disk.margin:
            cause = f"it would leave less than {disk.margin // MIB} MiB free on the disk of Stagedoor's state"
            raise Refusal("no_view", f"There is no room for a copy: {cause}. Nothing of it was kept.")

    return guard


def remove_recent(place: Place, since: int, listed: Container[str]) -> None:
    """Temp files, and new files of the workspace that are not `listed`. Git's own stay, or it would break."""
    real = Tree(place.key.root)
    for top in (*place.temps, place.workspace):
        for path, status in _walk(top):
            is_ours = top in place.temps or not (path in listed or is_under_git(path) or real.status(path))
            if status.st_ctime_ns > since and stat.S_ISREG(status.st_mode) and is_ours:
                Tree(top, ours=True).remove(path)


def _walk(top: str) -> Iterator[tuple[str, Status]]:
    """Not as `ours`, which would change the permissions of folders under a running command."""
    return Tree(top).walk("")


def _size(status: Status) -> int:
    return status.st_blocks * _BLOCK_BYTES


def _over_limit(settings: Settings) -> str:
    return f"this chat's draft and temp folder may take {settings.limits.draft_bytes:,} bytes (draft_bytes)"


def _low(disk: Disk) -> str:
    return f"the last {disk.margin // MIB} MiB on the disk of Stagedoor's state are kept for other chats"
