"""A folder's content, reached without ever following a symlink in it. Paths are relative; "" is the top."""

import errno
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import BinaryIO

from stagedoor.actors.change import Content
from stagedoor.runtime.paths import join

Status = os.stat_result
Stamp = tuple[int, ...] | None  # differs whenever a file does; None for no file

FOLDER: Stamp = ()
UNSURE: Stamp = (-1,)  # equals no file's stamp
CLOCK_TICK_NANOSECONDS = 20_000_000
TEMPORARY = re.compile(r"\.stagedoor-[0-9a-f]{16}")  # how the name of a file begins while it is written
_FICLONE = 0x40049409
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES)
_CHUNK_BYTES = 1 << 20
_guard: ContextVar[Callable[[int], None]] = ContextVar("guard", default=lambda size: None)


@contextmanager
def guarded(guard: Callable[[int], None]) -> Iterator[None]:
    """Within it, each copy of a file asks `guard` before it starts, and before it writes so many bytes."""
    token = _guard.set(guard)
    try:
        yield
    finally:
        _guard.reset(token)


def is_folder(status: Status | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def stamp(status: Status | None) -> Stamp:
    if status is None:
        return None
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_recent(status: Status) -> bool:
    """A second write in the same tick of the clock could leave its times as they are."""
    return abs(time.time_ns() - status.st_ctime_ns) < CLOCK_TICK_NANOSECONDS


def sure_stamp(status: Status | None) -> Stamp:
    """For comparing later."""
    return UNSURE if status and not is_folder(status) and is_recent(status) else stamp(status)


def printable(path: str) -> str:
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def remove_folder(path: str) -> None:
    parent, name = os.path.split(path)
    Tree(parent, ours=True).remove(name)


class Tree:
    """In a tree that is `ours`, permissions that a command took away are given back where they hinder."""

    def __init__(self, top: str, *, ours: bool = False) -> None:
        self.top = top
        self._ours = ours
        self._way: list[tuple[str, int]] | None = None  # on a tour: the open folders, from the top down

    @contextmanager
    def tour(self) -> Iterator[None]:
        """For a pass that changes no folder: the way to the last path stays open, for its neighbours."""
        if self._way is not None:
            yield
            return
        way: list[tuple[str, int]] = []
        self._way = way
        try:
            yield
        finally:
            self._way = None
            for _, descriptor in way:
                os.close(descriptor)

    def status(self, path: str) -> Status | None:
        parent, _, name = path.rpartition("/")
        with _IF_THERE, self.folder(parent) as folder:
            return os.lstat(name or ".", dir_fd=folder)
        return None

    def statuses(self, paths: Iterable[str]) -> dict[str, Status]:
        """Of those that exist. Much quicker than a `status` for each."""
        by_folder: dict[str, list[str]] = {}
        for path in paths:
            by_folder.setdefault(path.rpartition("/")[0], []).append(path)
        found = {}
        with self.tour():
            for parent in sorted(by_folder):
                with _IF_THERE:
                    folder, start = self._reach(parent), len(parent) + bool(parent)
                    for path in by_folder[parent]:
                        try:  # noqa: SIM105 - `suppress` doubles the time
                            found[path] = os.lstat(path[start:], dir_fd=folder)
                        except FileNotFoundError:
                            pass
        return found

    def entries(self, path: str) -> dict[str, Status]:
        """By name. Empty where there is no folder to read."""
        found = {}
        with _IF_THERE, self.folder(path) as folder:
            for name in os.listdir(folder):
                try:  # noqa: SIM105 - `suppress` doubles the time of a walk
                    found[name] = os.lstat(name, dir_fd=folder)
                except FileNotFoundError:
                    pass
        return found

    def subfolders(self, path: str) -> list[str]:
        with _IF_THERE, self.folder(path) as folder, os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        return []

    def walk(self, path: str) -> Iterator[tuple[str, Status]]:
        """All below a folder, nearest first."""
        waiting = [path]
        for folder in waiting:
            for name, status in self.entries(folder).items():
                yield join(folder, name), status
                if stat.S_ISDIR(status.st_mode):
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

    def read(self, path: str, max_bytes: int) -> bytes:
        """Empty where there is no regular file to read."""
        with suppress(OSError), self.open(path) as file:
            return file.read(min(max_bytes, os.fstat(file.fileno()).st_size))
        return b""

    def attribute(self, path: str, name: str) -> bytes | None:
        if sys.platform == "linux":
            with suppress(OSError), self._parent(path) as (folder, last):
                return os.getxattr(f"/proc/self/fd/{folder}/{last}", name, follow_symlinks=False)
        return None

    def write(self, path: str, content: Content) -> None:
        if content.link:
            return self.make_link(path, os.fsdecode(content.data))
        with self._replacing(path) as (folder, name):
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
            with open(descriptor, "wb") as file:
                if content.mode is not None:
                    os.fchmod(descriptor, content.mode)
                file.write(content.data)

    def make_folder(self, path: str) -> None:
        with self.folder(path, make=True):
            pass

    def make_link(self, path: str, target: str) -> None:
        with self._replacing(path) as (folder, name):
            os.symlink(target, name, dir_fd=folder)

    def make_pipe(self, path: str) -> None:
        with self._replacing(path) as (folder, name):
            os.mkfifo(name, dir_fd=folder)

    def make_whiteout(self, path: str) -> None:
        with self._replacing(path) as (folder, name):
            os.mknod(name, stat.S_IFCHR, 0, dir_fd=folder)

    def copy(self, source: "Tree", path: str, status: Status) -> None:
        """A file or a symlink. Pipes, sockets and devices are left out."""
        if stat.S_ISLNK(status.st_mode):
            self.make_link(path, source.target(path))
        elif stat.S_ISREG(status.st_mode):
            self._copy_file(source, path)

    def link(self, source: "Tree", path: str) -> None:
        """Give a file of another tree on the same disk a second name here."""
        with source._parent(path) as (old, name), self._parent(path, make=True) as (new, _):
            os.link(name, name, src_dir_fd=old, dst_dir_fd=new, follow_symlinks=False)

    def _copy_file(self, source: "Tree", path: str) -> None:
        with source.open(path) as original, self._replacing(path) as (folder, name):
            status = os.fstat(original.fileno())
            _clone(original, folder, name)
            _chmod(name, stat.S_IMODE(status.st_mode), folder)
            os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=folder, follow_symlinks=False)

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

    def folder(self, path: str, *, make: bool = False) -> AbstractContextManager[int]:
        return _Lent(self._open_folder(path, make))

    def _open_folder(self, path: str, make: bool) -> int:
        if self._way is not None and not make:
            return os.dup(self._reach(path))
        descriptor = self._enter(self.top, None, 0)
        for name in path.split("/") if path else ():
            with _Lent(descriptor) as outer:
                try:
                    descriptor = self._enter(name, outer, os.O_NOFOLLOW)
                except FileNotFoundError:
                    if not make:
                        raise
                    os.mkdir(name, dir_fd=outer)
                    descriptor = self._enter(name, outer, os.O_NOFOLLOW)
        return descriptor

    def _reach(self, path: str) -> int:
        """On a tour. The descriptor is good until the next call."""
        way = self._way
        assert way is not None
        if not way:
            way.append(("", self._enter(self.top, None, 0)))
        below = f"{path}/" if path else ""
        while not below.startswith(way[-1][0]):
            os.close(way.pop()[1])
        for name in below[len(way[-1][0]) :].split("/")[:-1]:
            above, outer = way[-1]
            way.append((f"{above}{name}/", self._enter(name, outer, os.O_NOFOLLOW)))
        return way[-1][1]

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


# These two are classes, since a walk uses them for every folder, and a generator takes five times as long.


class _Lent:
    """A descriptor that is closed with the block."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


class _IfThere:
    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        return isinstance(error, OSError) and error.errno in _ABSENT


_IF_THERE = _IfThere()


def _chmod(name: str, mode: int, folder: int | None) -> None:
    try:
        os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # a symlink, or a C library that cannot tell
        if not stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
            os.chmod(name, mode, dir_fd=folder)


def _clone(original: BinaryIO, folder: int, name: str) -> None:
    """Share the blocks where the file system can, and copy them where not."""
    (guard := _guard.get())(0)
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
        source, at = original.fileno(), 0
        while True:
            at, size = _next_data(source, at)
            if not (chunk := os.pread(source, size, at)):
                break
            guard(len(chunk))
            copy.seek(at)
            at += copy.write(chunk)
        if at != copy.tell():
            copy.truncate(at)


def _next_data(descriptor: int, at: int) -> tuple[int, int]:
    """Where to read on, and how much. Holes stay holes, or a file that takes no room could fill the disk."""
    try:
        start = os.lseek(descriptor, at, os.SEEK_DATA)
        return start, min(os.lseek(descriptor, start, os.SEEK_HOLE) - start, _CHUNK_BYTES)
    except OSError as error:  # no more data, or else a file system that cannot tell
        return (os.fstat(descriptor).st_size, 0) if error.errno == errno.ENXIO else (at, _CHUNK_BYTES)
