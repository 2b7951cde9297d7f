"""A change to one file, and a set of them, as the workspace writes them and the journal stores them."""

import os
import stat
from typing import Literal

from msgspec import Struct

ChangeKind = Literal["create", "edit", "delete"]


class Content(Struct, frozen=True, omit_defaults=True):
    """A file's bytes, or a symlink's target. With no `mode`, the file's stays, or the umask decides."""

    data: bytes
    mode: int | None = None
    link: bool = False


class Change(Struct, frozen=True, omit_defaults=True):
    """One path going from `before` to `after`, where None is no file. The journal stores these."""

    path: str  # real, and relative to the root unless it lies outside
    before: Content | None
    after: Content | None
    folders: tuple[str, ...] = ()  # exist only for this file: made with it, and removed with it if empty
    contested: bool = False  # the file changed while a command wrote it, so the true base is unknown

    @property
    def kind(self) -> ChangeKind:
        return "create" if self.before is None else "delete" if self.after is None else "edit"

    @property
    def size(self) -> int:
        return (len(self.before.data) if self.before else 0) + (len(self.after.data) if self.after else 0)

    def reversed(self) -> "Change":
        return Change(self.path, self.after, self.before, self.folders)


Seen = tuple[int, ...] | None


def seen(status: os.stat_result | None) -> Seen:
    """Differs once the path is written or replaced, or a folder's own entries are. None is nothing there."""
    if status is None:
        return None
    # Only what a copy keeps, since an undo brings a copy back.
    return status.st_mode, 0 if stat.S_ISDIR(status.st_mode) else status.st_size, status.st_mtime_ns


class Transfer(Struct, frozen=True):
    """A file or a whole folder, too large to hold in memory, that takes the place of what is at `path`."""

    path: str
    source: str | None  # an absolute path in the state folder; None removes `path`
    seen: Seen  # what the reviewer's side saw at `path`; anything else there is a conflict
    folders: tuple[str, ...] = ()  # as a `Change` has them


class ChangeSet(Struct, frozen=True):
    """What lands wholly or not at all, and is undone as one."""

    changes: list[Change]
    transfers: list[Transfer]

    @property
    def size(self) -> int:
        return sum(change.size for change in self.changes)

    @property
    def paths(self) -> list[str]:
        return sorted({*(each.path for each in self.changes), *(each.path for each in self.transfers)})
