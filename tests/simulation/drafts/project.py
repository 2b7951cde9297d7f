"""A real project folder and real drafts in a temp folder, on which a schedule can fail or end any change.

The draft code works through folder descriptors, links and extended attributes, so no disk in memory can
stand in for it. Instead, each system call that changes a name passes through `Faults`.
"""

import errno
import os
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

from tests.simulation.disk import ANCHORS, PATHS, PowerCut, fresh_text, with_line
from tests.simulation.record import lines

_CHANGES = ("rename", "replace", "link", "symlink", "unlink", "remove", "mkdir", "rmdir", "mknod", "truncate")
_NEED_ROOM = ("link", "symlink", "mkdir", "mknod", "rename", "replace", "fsync")


class Faults:
    """Counts only the changes that the server makes, inside `serving`."""

    def __init__(self, record):
        self.kill_in = None  # so many changes from now
        self.error_in = None
        self.kill = None
        self.during_write = None  # what happens between two changes, and after how many
        self._record = record
        self._life = None

    @contextmanager
    def installed(self):
        with ExitStack() as patches:
            for name in _CHANGES:
                patches.enter_context(patch.object(os, name, self._guarded(name, getattr(os, name))))
            patches.enter_context(patch.object(os, "fsync", self._guarded("fsync", lambda descriptor: None)))
            yield

    @contextmanager
    def serving(self, life):
        outer, self._life = self._life, life
        try:
            yield
        finally:
            self._life = outer

    def _guarded(self, name, call):
        def guarded(*args, **options):
            if self._life:
                self._before(name)
            return call(*args, **options)

        return guarded

    def _before(self, name):
        if self.during_write:
            meddle, count = self.during_write
            self.during_write = (meddle, count - 1) if count else None
            if not count:
                with self.serving(None):
                    meddle()
        if self._is_due("kill_in"):
            self._record.reached["kill in a write"] += 1
            self.kill()
        if self._life.dead:  # also for the handlers that would tidy up
            raise PowerCut
        if name in _NEED_ROOM and self._is_due("error_in"):
            self._record.fault("disk error")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _is_due(self, counter):
        left = getattr(self, counter)
        setattr(self, counter, left - 1 if left else None)
        return left == 0


class Project:
    """Tells the person's edits from the server's, which are all the others."""

    def __init__(self, root):
        self.root = root
        root.mkdir()
        for path in PATHS[:2]:
            (root / path).write_text("".join(ANCHORS))
        self._known = self.lines()
        self._added, self._removed = set(), set()

    def text(self, path):
        return read(self.root / path)

    def lines(self):
        return {(path, line) for path in PATHS for line in lines(self.text(path))}

    def strays(self):
        return {str(each.relative_to(self.root)) for each in self.root.rglob("*") if each.is_file()} - {
            *PATHS
        }

    def edit(self, path, anchor, line):
        """As the person. With no `line`, they delete the file."""
        self._look()
        add_line(self.root / path, anchor, line) if line else (self.root / path).unlink(missing_ok=True)
        self._known = self.lines()

    def servers_changes(self):
        """The lines that it has added and removed since the last call, less those that it took back."""
        self._look()
        changes, self._added, self._removed = (self._added, self._removed), set(), set()
        return changes

    def _look(self):
        now = self.lines()
        added, removed, self._known = now - self._known, self._known - now, now
        self._added, self._removed = (
            (self._added - removed) | (added - self._removed),
            (self._removed - added) | (removed - self._added),
        )


def read(file):
    with suppress(FileNotFoundError):
        return file.read_text()
    return None


def add_line(file, anchor, line):
    old = read(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(fresh_text(anchor, line) if old is None else with_line(old, anchor, line))
