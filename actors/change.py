"""A change to one file, as the workspace writes it and the journal stores it."""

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
