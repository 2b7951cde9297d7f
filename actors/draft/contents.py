"""Versions of files, and the one file in which a draft keeps the content of those that it may need again."""

import hashlib
import os
import stat
import struct
from typing import Literal

from msgspec import Struct

from stagedoor.actors.change import Content
from stagedoor.actors.draft.tree import Status, Tree, is_folder

_HEADER = struct.Struct("<16sQ")  # a digest, and the size of what follows
_CHUNK_BYTES = 1 << 20


class Version(Struct, frozen=True, array_like=True, gc=False):
    """Only a `file` and a `link` have content. The others are told apart by their size and time."""

    kind: Literal["file", "link", "large", "unreadable"]
    digest: bytes
    mode: int | None
    size: int

    @property
    def has_content(self) -> bool:
        return self.kind in ("file", "link")


def has_content(*versions: Version | None) -> bool:
    return all(version is None or version.has_content for version in versions)


def version_of(content: Content) -> Version:
    digest = hashlib.sha256(content.data).digest()[:16]
    if content.link:
        return Version("link", digest, None, len(content.data))
    return Version("file", digest, content.mode, len(content.data))


def examine(
    tree: Tree, path: str, status: Status | None, file_bytes: int
) -> tuple[Version | None, Content | None]:
    """A folder, a pipe or a socket is no file."""
    if status is None or is_folder(status):
        return None, None
    mode, kind = stat.S_IMODE(status.st_mode), stat.S_IFMT(status.st_mode)
    mark = struct.pack("<qq", status.st_size, status.st_mtime_ns)
    try:
        if kind == stat.S_IFLNK:
            content = Content(os.fsencode(tree.target(path)), link=True)
            return version_of(content), content
        if kind != stat.S_IFREG:
            return None, None
        if status.st_size <= file_bytes:
            with tree.open(path) as file:
                data = file.read(status.st_size + 1)
                if len(data) > status.st_size:
                    data += file.read(file_bytes + 1 - len(data))
            if len(data) <= file_bytes:
                return version_of(Content(data, mode)), Content(data, mode)
    except FileNotFoundError:
        return None, None
    except OSError:
        return Version("unreadable", mark, mode, status.st_size), None
    return Version("large", mark, mode, status.st_size), None


def are_alike(one: Tree, other: Tree, path: str) -> bool:
    """Compare two regular files of any size."""
    try:
        with one.open(path) as first, other.open(path) as second:
            a, b = os.fstat(first.fileno()), os.fstat(second.fileno())
            if (a.st_mode, a.st_size) != (b.st_mode, b.st_size):
                return False
            while chunk := first.read(_CHUNK_BYTES):
                if chunk != second.read(_CHUNK_BYTES):
                    return False
    except OSError:
        return False
    return True


class Contents:
    """Records are only added, and each content once. One that a crash cut short is written over."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._offsets: dict[bytes, int] = {}
        self._end = 0
        with open(path, "a+b") as file:
            size = file.seek(0, os.SEEK_END)
            while len(header := os.pread(file.fileno(), _HEADER.size, self._end)) == _HEADER.size:
                digest, length = _HEADER.unpack(header)
                if self._end + _HEADER.size + length > size:
                    break
                self._offsets[digest] = self._end + _HEADER.size
                self._end += _HEADER.size + length
            file.truncate(self._end)

    def has(self, version: Version) -> bool:
        return version.digest in self._offsets

    def keep(self, version: Version | None, content: Content | None) -> Version | None:
        if version and content and not self.has(version):
            with open(self._path, "r+b") as file:
                file.seek(self._end)
                file.write(_HEADER.pack(version.digest, version.size) + content.data)
            self._offsets[version.digest] = self._end + _HEADER.size
            self._end += _HEADER.size + version.size
        return version

    def load(self, version: Version | None) -> Content | None:
        if version is None:
            return None
        with open(self._path, "rb") as file:
            file.seek(self._offsets.get(version.digest, self._end))
            content = Content(file.read(version.size), version.mode, link=version.kind == "link")
        if version_of(content) != version:
            raise OSError(f"an earlier version of a file is missing from {self._path}")
        return content

    def clear(self) -> None:
        if self._end:
            os.truncate(self._path, 0)
            self._offsets, self._end = {}, 0
