"""File content set aside at one moment, for a change that may be asked for much later."""

import hashlib
import os
import stat
import tempfile

from msgspec import Struct

from stagedoor.actors.change import Content
from stagedoor.actors.draft.tree import Status, Tree, is_folder

CHUNK_BYTES = 1 << 20


class Saved(Struct, frozen=True):
    digest: bytes
    mode: int | None  # None for a symlink


class Unfit(Struct, frozen=True):
    """A file that no change can hold. `reason` completes a sentence about it."""

    reason: str
    version: tuple[int, ...] = ()


Side = Saved | Unfit | None


class Spool:
    def __init__(self, folder: str, file_bytes: int) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - lives until `close`
        self.file_bytes = file_bytes
        self._places: dict[bytes, tuple[int, int]] = {}

    def save(self, tree: Tree, path: str, status: Status | None) -> Side:
        if status is None or is_folder(status):
            return None
        link = stat.S_ISLNK(status.st_mode)
        if not link and not stat.S_ISREG(status.st_mode):
            return Unfit("is a pipe, a socket or a device, and only files and symlinks can be reviewed")
        try:
            if link:
                data = os.fsencode(tree.target(path))
            else:
                with tree.open(path) as file:
                    data = file.read(self.file_bytes + 1) if status.st_size <= self.file_bytes else b""
        except FileNotFoundError:
            return None
        except OSError as error:
            return Unfit(f"cannot be read ({error.strerror})")
        if (size := max(len(data), status.st_size)) > self.file_bytes:
            reason = f"has {size:,} bytes, over the limit of {self.file_bytes:,} (limits.file_bytes)"
            return Unfit(reason, (status.st_mode, status.st_mtime_ns))
        digest = hashlib.sha256(data).digest()
        if digest not in self._places:
            offset = self._file.seek(0, os.SEEK_END)
            self._places[digest] = offset, self._file.write(data)
        return Saved(digest, None if link else stat.S_IMODE(status.st_mode))

    def load(self, saved: Saved) -> Content:
        offset, size = self._places[saved.digest]
        self._file.seek(offset)
        return Content(self._file.read(size), saved.mode, link=saved.mode is None)

    def close(self) -> None:
        self._file.close()


def are_alike(one: Tree, other: Tree, path: str) -> bool:
    """Compare two regular files of any size."""
    try:
        with one.open(path) as first, other.open(path) as second:
            a, b = os.fstat(first.fileno()), os.fstat(second.fileno())
            if (a.st_mode, a.st_size) != (b.st_mode, b.st_size):
                return False
            while chunk := first.read(CHUNK_BYTES):
                if chunk != second.read(CHUNK_BYTES):
                    return False
    except OSError:
        return False
    return True
