"""A folder's content, reached without ever following a symlink in it. Paths are relative; "" is the top."""

import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from stagedoor.runtime.paths import join

Status = os.stat_result
Stamp = tuple[int, ...] | None  # differs whenever a file does; None for no file

FOLDER: Stamp = ()
CLOCK_TICK_NANOSECONDS = 20_000_000
_FICLONE = 0x40049409
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def is_folder(status: Status | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def stamp(status: Status | None) -> Stamp:
    if status is None:
        return None
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_recent(status: Status | None) -> bool:
    """Whether a write in the same tick of the clock could still leave the stamp as it is."""
    return status is not None and abs(time.time_ns() - status.st_ctime_ns) < CLOCK_TICK_NANOSECONDS


def remove_folder(path: str) -> None:
    parent, name = os.path.split(path)
    Tree(parent, ours=True).remove(name)


class Tree:
    """In a tree that is `ours`, permissions that a command took away are given back where they hinder."""

    def __init__(self, top: str, *, ours: bool = False) -> None:
        self.top = top
        self._ours = ours

    def status(self, path: str) -> Status | None:
        try:
            with self._parent(path) as (folder, name):
                return os.lstat(name, dir_fd=folder)
        except OSError as error:
            if error.errno in _ABSENT or error.errno == errno.EACCES:
                return None
            raise

    def entries(self, path: str) -> dict[str, Status]:
        """By name. Empty where there is no folder to read."""
        found = {}
        try:
            with self.folder(path) as folder:
                for name in os.listdir(folder):
                    try:  # noqa: SIM105 - `suppress` doubles the time of a walk
                        found[name] = os.lstat(name, dir_fd=folder)
                    except FileNotFoundError:
                        pass
        except OSError as error:
            if error.errno not in _ABSENT and error.errno != errno.EACCES:
                raise
        return found

    def walk(self, path: str) -> Iterator[tuple[str, Status]]:
        """All below a folder, each folder before its content."""
        waiting = [path]
        while waiting:
            folder = waiting.pop()
            for name, status in self.entries(folder).items():
                yield join(folder, name), status
                if is_folder(status):
                    waiting.append(join(folder, name))

    def open(self, path: str) -> BinaryIO:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with self._parent(path) as (folder, name):
            try:
                descriptor = os.open(name, flags, dir_fd=folder)
            except PermissionError:
                if not self._ours:
                    raise
                mode = stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode)
                _chmod(name, mode | stat.S_IRUSR, folder)
                descriptor = os.open(name, flags, dir_fd=folder)
                os.fchmod(descriptor, mode)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "Not a regular file", path)
        return open(descriptor, "rb")

    def target(self, path: str) -> str:
        with self._parent(path) as (folder, name):
            return os.readlink(name, dir_fd=folder)

    def make_folder(self, path: str) -> None:
        with self.folder(path, make=True):
            pass

    def make_link(self, path: str, target: str) -> None:
        with self._replacing(path) as (folder, name):
            os.symlink(target, name, dir_fd=folder)

    def make_whiteout(self, path: str) -> None:
        with self._parent(path, make=True) as (folder, name):
            os.mknod(name, stat.S_IFCHR, 0, dir_fd=folder)

    def copy_file(self, source: "Tree", path: str) -> None:
        with source.open(path) as original, self._replacing(path) as (folder, name):
            status = os.fstat(original.fileno())
            _clone(original, folder, name)
            _chmod(name, stat.S_IMODE(status.st_mode), folder)
            os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=folder, follow_symlinks=False)

    def move_in(self, source: "Tree", path: str) -> None:
        with source._parent(path) as (old, name), self._parent(path, make=True) as (new, _):
            os.rename(name, name, src_dir_fd=old, dst_dir_fd=new)

    def remove(self, path: str) -> None:
        """Remove whatever is there, with all below it."""
        if (status := self.status(path)) is None:
            return
        below = list(self.walk(path)) if is_folder(status) else []
        for each, found in reversed([(path, status), *below]):
            with suppress(FileNotFoundError), self._parent(each) as (folder, name):
                (os.rmdir if is_folder(found) else os.unlink)(name, dir_fd=folder)

    def remove_if_empty(self, path: str) -> None:
        with suppress(OSError), self._parent(path) as (folder, name):
            os.rmdir(name, dir_fd=folder)

    @contextmanager
    def folder(self, path: str, *, make: bool = False) -> Iterator[int]:
        descriptor = self._enter(self.top, None, 0)
        try:
            for name in path.split("/") if path else ():
                try:
                    inner = self._enter(name, descriptor, os.O_NOFOLLOW)
                except FileNotFoundError:
                    if not make:
                        raise
                    os.mkdir(name, dir_fd=descriptor)
                    inner = self._enter(name, descriptor, os.O_NOFOLLOW)
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)

    def _enter(self, name: str, parent: int | None, flags: int) -> int:
        if self._ours:
            mode = os.lstat(name, dir_fd=parent).st_mode
            if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
                _chmod(name, stat.S_IMODE(mode) | stat.S_IRWXU, parent)
        return os.open(name, _OPEN_FOLDER | flags, dir_fd=parent)

    @contextmanager
    def _parent(self, path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        parent, _, name = path.rpartition("/")
        with self.folder(parent, make=make) as folder:
            yield folder, name

    @contextmanager
    def _replacing(self, path: str) -> Iterator[tuple[int, str]]:
        with self._parent(path, make=True) as (folder, name):
            temporary = f".stagedoor-{os.urandom(8).hex()}"
            try:
                yield folder, temporary
                os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(OSError):
                    os.unlink(temporary, dir_fd=folder)
                raise


def _chmod(name: str, mode: int, folder: int | None) -> None:
    try:
        os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # a symlink, or a C library that cannot tell
        if not stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
            os.chmod(name, mode, dir_fd=folder)


def _clone(original: BinaryIO, folder: int, name: str) -> None:
    """Share the blocks where the file system can, and copy them where not."""
    if sys.platform == "darwin":
        import ctypes

        if ctypes.CDLL(None).fclonefileat(original.fileno(), folder, os.fsencode(name), 0) == 0:
            return
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as copy:
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                fcntl.ioctl(copy, _FICLONE, original.fileno())
                return
        shutil.copyfileobj(original, copy)
