"""The project folder in memory, and the text of its files.

A file is fixed anchor lines, and between them lines that occur once in a run. So the lines of a file say
whose changes are in it.
"""

import errno
import itertools
from contextlib import contextmanager

from stagedoor.actors.workspace.disk import Entry
from stagedoor.actors.workspace.folder import Folder
from tests.simulation.record import Landing, lines

ROOT = "/project"
PATHS = ("a", "b", "new/c")
ANCHORS = [f"anchor {number}\n" for number in range(4)]
_FOLDER = Entry("folder", 0o755, 0, 0)


class PowerCut(BaseException):
    """Ends the work in hand, past every handler of the server."""


def with_line(text, anchor, line):
    anchor = ANCHORS[anchor % len(ANCHORS)]
    return text.replace(anchor, f"{anchor}{line}\n") if anchor in text else f"{text}{line}\n"


def fresh_text(anchor, line):
    return with_line("".join(ANCHORS), anchor, line)


def is_temp(path):
    return "/.stagedoor-" in path


class MemoryDisk:
    def __init__(self, record):
        self.files = {}
        self.folders = {"/", ROOT}
        self.tickets = {}  # of the writes in hand, by path
        self.error_in = None  # so many calls from now
        self.kill_in = None  # so many changes from now
        self.kill = None
        self.during_write = None
        self._record = record
        self._inodes = {}
        self._next_inode = itertools.count(1).__next__
        for path in PATHS[:2]:
            self.save(path, "".join(ANCHORS))

    def text(self, path):
        data = self.files.get(f"{ROOT}/{path}")
        return None if data is None else data.decode()

    def save(self, path, text):
        """As the user's editor does it: in place. None deletes."""
        absolute = f"{ROOT}/{path}"
        if text is None:
            self.files.pop(absolute, None)
        else:
            self.folders.add(_parent(absolute))
            self.files[absolute] = text.encode()

    def stat(self, path):
        self._may_fail()
        if path in self.files:
            return Entry("file", 0o644, len(self.files[path]), self._inodes.get(path, 0))
        return _FOLDER if path in self.folders else None

    def names(self, folder):
        return sorted(p.rpartition("/")[2] for p in (*self.files, *self.folders) if _parent(p) == folder)

    def read(self, path, max_bytes, offset=0):
        self._may_fail()
        return self._file(path)[offset : offset + max_bytes]

    def writable(self, path):
        return True

    @contextmanager
    def create(self, path, content, like=None):
        self._change(path)
        if _parent(path) not in self.folders:
            raise FileNotFoundError(errno.ENOENT, path)
        if path in self.files:
            raise FileExistsError(errno.EEXIST, path)
        self._inodes[path] = self._next_inode()
        self._put(path, content.data[: len(content.data) // 2])
        self._change(path)
        self._put(path, content.data)
        if meddle := self.during_write:
            self.during_write = None
            meddle()
        yield True
        self._may_stop()

    def rename(self, source, target, *, replace):
        self._change(target)
        if target in self.files and not replace:
            raise FileExistsError(errno.EEXIST, target)
        self._put(target, self._file(source))
        self._inodes[target] = self._inodes[source]
        del self.files[source]

    def remove(self, path):
        self._change(path)
        self._file(path)
        self._put(path, None)

    def make_folder(self, path):
        self._change(path)
        if path in self.folders:
            raise FileExistsError(errno.EEXIST, path)
        self.folders.add(path)

    def remove_folder(self, path):
        self._change(path)
        if path not in self.folders or self.names(path):
            raise OSError(errno.ENOTEMPTY, path)
        self.folders.remove(path)

    def sync_folder(self, path):
        self._may_stop()

    def _file(self, path):
        if path not in self.files:
            raise FileNotFoundError(errno.ENOENT, path)
        return self.files[path]

    def _put(self, path, data):
        if not is_temp(path):
            record, ticket = self._record, self.tickets.get(path)
            record.landings.append(Landing(record.tick(), ticket, path, self.files.get(path), data))
        if data is None:
            del self.files[path]
        else:
            self.files[path] = data

    def _change(self, path):
        self._may_stop()
        for ticket in self.tickets.values() or [None]:
            self._record.touches.append((self._record.tick(), ticket))

    def _may_stop(self):
        if self.kill_in is not None:
            self.kill_in -= 1
            if self.kill_in < 0:
                self.kill_in = None
                self._record.reached["kill in a write"] += 1
                self.kill()
                raise PowerCut
        self._may_fail()

    def _may_fail(self):
        if self.error_in is not None:
            self.error_in -= 1
            if self.error_in < 0:
                self.error_in = None
                self._record.fault("disk error")
                raise OSError(errno.EIO, "Input/output error")


class WatchedFolder(Folder):
    """The real folder code. It only tells the disk for which change it is at work."""

    def __init__(self, limits, disk, record):
        armed, disk.error_in = disk.error_in, None
        super().__init__(ROOT, limits, disk=disk)
        disk.error_in = armed
        self._memory = disk
        self._record = record

    def write(self, writes):
        self._memory.tickets = {f"{ROOT}/{write.change.path}": write.ticket for write in writes}
        try:
            return super().write(writes)
        finally:
            self._memory.tickets = {}

    def recover(self, change, ticket):
        path, record = f"{ROOT}/{change.path}", self._record
        landed = any(each.ticket == ticket for each in record.landings)
        record.reached["recovery of a write that " + ("landed" if landed else "did not land")] += 1
        before, after = (side and side.data for side in (change.before, change.after))
        true, false = (after, before) if landed else (before, after)
        if (found := self._memory.files.get(path)) != true:
            record.disturbed.add(ticket)
            if _looks_like(found, false, true):
                record.unknowable.add(ticket)
        self._memory.tickets = {path: ticket}
        try:
            return super().recover(change, ticket)
        finally:
            self._memory.tickets = {}


def _looks_like(found, one, other):
    """Whether a file has each line that only `one` has, and none that only `other` has."""
    return lines(one) - lines(other) <= lines(found) and not (lines(other) - lines(one)) & lines(found)


def _parent(path):
    return path.rpartition("/")[0]
