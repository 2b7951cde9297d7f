"""A draft as the file tools read it."""

import errno
import os

from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.tree import Status, Tree, is_folder
from stagedoor.actors.workspace.disk import Entry, Kind, RealDisk, entry_of
from stagedoor.runtime.paths import lies_in


class DraftDisk(RealDisk):
    """For reading only. Outside the workspace it is the real disk."""

    def __init__(self, root: str, own: str) -> None:
        self._root = root
        self._picture = Picture(root, own)

    def stat(self, path: str) -> Entry | None:
        if not (inner := self._inner(path)):
            return super().stat(path)
        found = self._picture.find(inner)
        return entry_of(found[1]) if found else None

    def names(self, folder: str) -> list[str]:
        return list(self.entries(folder))

    def entries(self, folder: str) -> dict[str, Kind]:
        inner = self._inner(folder)
        if inner is None or not is_folder(self._picture.own.status(inner)):
            if inner and not self._picture.find(inner):
                raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), folder)
            return super().entries(folder)
        return {name: entry_of(status).kind for name, (_, status) in self._picture.entries(inner).items()}

    def read_link(self, path: str) -> bytes:
        if not (inner := self._inner(path)):
            return super().read_link(path)
        return os.fsencode(self._source(inner)[0].target(inner))

    def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        if not (inner := self._inner(path)) or self._source(inner)[0] is self._picture.real:
            return super().read(path, max_bytes, offset)
        with self._picture.own.open(inner) as file:
            file.seek(offset)
            return file.read(min(max_bytes, os.fstat(file.fileno()).st_size + 1))

    def writable(self, path: str) -> bool:
        inner = self._inner(path)
        if inner and (own := self._picture.own.status(inner)):
            return bool(own.st_mode & 0o200)
        return super().writable(path)

    def _inner(self, path: str) -> str | None:
        return path[len(self._root) :].lstrip("/") if lies_in(path, self._root) else None

    def _source(self, inner: str) -> tuple[Tree, Status]:
        if found := self._picture.find(inner):
            return found
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), inner)
