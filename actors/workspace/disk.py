"""The few system calls that reading and writing need, so that a simulation can stand in for them."""

import contextlib
import errno
import fcntl
import os
import stat
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

from stagedoor.actors.change import Content

Kind = Literal["file", "folder", "link", "special"]

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_UNSUPPORTED = {errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS}
_CAREFULLY = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Entry(NamedTuple):
    kind: Kind
    mode: int  # permission bits
    size: int
    inode: int
    links: int = 1
    owner: tuple[int, int] = (0, 0)


class Disk(Protocol):
    """Paths are absolute, and their last component is never followed. A failure is an `OSError`."""

    def stat(self, path: str) -> Entry | None:
        """None where there is nothing, also where a parent is missing or is a file."""

    def names(self, folder: str) -> list[str]: ...

    def entries(self, folder: str) -> dict[str, Kind]:
        """The kind of each of `names`, for less than a `stat` of each."""

    def read_link(self, path: str) -> bytes: ...

    def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        """Fewer than `max_bytes` only at the end of the file."""

    def writable(self, path: str) -> bool: ...

    def create(
        self, path: str, content: Content, like: str | None = None
    ) -> contextlib.AbstractContextManager[bool]:
        """Make a new file or link, whose data is synced as the block ends. A failure may leave part of it.

        It takes the owner, attributes and (if `content` names none) mode of the file `like`. False where
        it could not.
        """

    def overwrite(self, path: str, content: Content) -> None:
        """Write into the existing file, and sync it. Not atomic."""

    def rename(self, source: str, target: str, *, replace: bool) -> None:
        """Without `replace`, an existing target is a `FileExistsError`, and a crash may leave both names."""

    def remove(self, path: str) -> None: ...

    def make_folder(self, path: str) -> None: ...

    def remove_folder(self, path: str) -> None:
        """Fails unless it is empty."""

    def sync_folder(self, path: str) -> None: ...


def entry_of(found: os.stat_result) -> Entry:
    kind = _KINDS.get(stat.S_IFMT(found.st_mode), "special")
    owner = (found.st_uid, found.st_gid)
    return Entry(kind, stat.S_IMODE(found.st_mode), found.st_size, found.st_ino, found.st_nlink, owner)


class RealDisk:
    def stat(self, path: str) -> Entry | None:
        try:
            found = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return entry_of(found)

    def names(self, folder: str) -> list[str]:
        return os.listdir(folder)

    def entries(self, folder: str) -> dict[str, Kind]:
        with os.scandir(folder) as scan:
            return {entry.name: _kind(entry) for entry in scan}

    def read_link(self, path: str) -> bytes:
        return os.readlink(os.fsencode(path))

    def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        descriptor = os.open(path, os.O_RDONLY | _CAREFULLY)
        try:
            # Asking for `max_bytes` at once would allocate that much for the smallest file.
            step = max(_regular(descriptor).st_size + 1, 4096)
            parts = []
            while max_bytes and (part := os.pread(descriptor, min(step, max_bytes), offset)):
                parts.append(part)
                offset += len(part)
                max_bytes -= len(part)
            return b"".join(parts)
        finally:
            os.close(descriptor)

    def writable(self, path: str) -> bool:
        return os.access(path, os.W_OK)

    @contextlib.contextmanager
    def create(self, path: str, content: Content, like: str | None = None) -> Iterator[bool]:
        if content.link:
            os.symlink(content.data, os.fsencode(path))
            yield True
            return
        by_umask = like is None and content.mode is None
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if by_umask else 0o600)
        try:
            _write_all(descriptor, content.data)
            if like is not None and not take_after(descriptor, like):
                yield False
                return
            if content.mode is not None:
                _set_mode(descriptor, content.mode)
            if sys.platform == "linux":  # starts the write-out, so that a batch's syncs wait side by side
                with contextlib.suppress(OSError):
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            yield True
            sync(descriptor)
        finally:
            os.close(descriptor)

    def overwrite(self, path: str, content: Content) -> None:
        descriptor = os.open(path, os.O_WRONLY | _CAREFULLY)
        try:
            mode = stat.S_IMODE(_regular(descriptor).st_mode)
            _write_all(descriptor, content.data)
            os.ftruncate(descriptor, len(content.data))
            if content.mode is not None:
                _set_mode(descriptor, content.mode)
            elif mode & (stat.S_ISUID | stat.S_ISGID):  # a write clears these
                with contextlib.suppress(PermissionError):
                    os.fchmod(descriptor, mode)
            sync(descriptor)
        finally:
            os.close(descriptor)

    def rename(self, source: str, target: str, *, replace: bool) -> None:
        if not replace:
            try:
                os.link(source, target, follow_symlinks=False)
            except OSError as error:
                if error.errno != errno.EPERM and error.errno not in _UNSUPPORTED:
                    raise
                if os.path.lexists(target):  # a disk with no hard links offers nothing better than a look
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
            else:
                with contextlib.suppress(OSError):  # it has landed, whatever becomes of the old name
                    os.unlink(source)
                return
        os.rename(source, target)

    def remove(self, path: str) -> None:
        os.unlink(path)

    def make_folder(self, path: str) -> None:
        os.mkdir(path)

    def remove_folder(self, path: str) -> None:
        os.rmdir(path)

    def sync_folder(self, path: str) -> None:
        sync_path(path, os.O_DIRECTORY)


def sync_path(path: str | os.PathLike[str], flags: int = 0) -> None:
    descriptor = os.open(path, os.O_RDONLY | flags)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def sync(descriptor: int) -> None:
    """Make what was written survive a power cut."""
    if sys.platform == "darwin":  # whose fsync leaves the data in the drive's cache
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in {*_UNSUPPORTED, errno.ENOTTY}:  # as on a network share
                raise
    os.fsync(descriptor)


def _kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_symlink():
        return "link"
    return "file" if entry.is_file() else "folder" if entry.is_dir() else "special"


def _regular(descriptor: int) -> os.stat_result:
    found = os.fstat(descriptor)
    if not stat.S_ISREG(found.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    return found


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _set_mode(descriptor: int, mode: int) -> None:
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != mode:
        try:
            os.fchmod(descriptor, mode)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise


def take_after(descriptor: int, like: str) -> bool:
    old, new = os.lstat(like), os.fstat(descriptor)
    try:
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.fchown(descriptor, old.st_uid, old.st_gid)
        _copy_attributes(like, descriptor)
        _set_mode(descriptor, stat.S_IMODE(old.st_mode))
    except OSError as error:
        if error.errno in (errno.EPERM, errno.EACCES) or error.errno in _UNSUPPORTED:
            return False
        raise
    return True


if sys.platform == "darwin":

    def _copy_attributes(source: str, descriptor: int) -> None:
        import ctypes  # Python has no xattr calls on macOS

        acl_and_xattrs = 1 << 0 | 1 << 2
        libc = ctypes.CDLL(None, use_errno=True)
        origin = os.open(source, os.O_RDONLY | _CAREFULLY)
        try:
            if libc.fcopyfile(origin, descriptor, None, acl_and_xattrs) < 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(origin)

else:

    def _copy_attributes(source: str, descriptor: int) -> None:
        try:
            wanted, inherited = os.listxattr(source, follow_symlinks=False), os.listxattr(descriptor)
        except OSError as error:
            if error.errno in _UNSUPPORTED:
                return
            raise
        for name in wanted:
            value = os.getxattr(source, name, follow_symlinks=False)
            if name not in inherited or os.getxattr(descriptor, name) != value:
                os.setxattr(descriptor, name, value)
        for name in inherited:
            if name not in wanted:  # the folder's default ACL
                os.removexattr(descriptor, name)
