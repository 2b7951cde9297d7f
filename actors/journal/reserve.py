"""Disk space that the journal holds back: to go on while a disk is briefly full, and to delete chats."""

import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from stagedoor.actors.journal.writing import purge, transaction
from stagedoor.protocol.limits import MIB

R = TypeVar("R")
log = logging.getLogger(__name__)

RESERVE_BYTES = 16 * MIB  # or a quarter of a smaller disk
_STEP_BYTES = MIB
_PATIENCE_SECONDS = 3
_SLICE_ROWS = 128
_SLICE_PAGES = 256


class Reserve:
    """A file that gives its space up a step at a time, so that whatever filled the disk gets little of it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._wanted = min(RESERVE_BYTES, shutil.disk_usage(path.parent).total // 4)
        self.is_spent = False

    @property
    def disk_is_full(self) -> bool:
        return is_disk_full(self._path.parent)

    @property
    def is_whole(self) -> bool:
        return self._size() >= self._wanted

    def spend(self, *, to_the_last: bool = True) -> bool:
        """Free a step, and say whether one was left. Ordinary work leaves half for starting and deleting."""
        size = self._size()
        if size <= (0 if to_the_last else self._wanted // 2):
            return False
        os.truncate(self._path, max(size - _STEP_BYTES, 0))
        self.is_spent = True
        return True

    def wait_for_room(self) -> None:
        """A command that has just filled the disk is being stopped, and would take whatever was freed now."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self.is_spent and self.disk_is_full and time.monotonic() < deadline:
            time.sleep(_PATIENCE_SECONDS / 100)

    def recover(self) -> None:
        """Refill it once the disk has room to spare."""
        if self.is_spent and shutil.disk_usage(self._path.parent).free > 2 * self._wanted:
            self.refill()

    def refill(self) -> None:
        """As far as there is room."""
        with suppress(OSError), open(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600), "ab", 0) as file:
            while (size := self._size()) < self._wanted:
                step = min(_STEP_BYTES, self._wanted - size)
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), size, step)
                else:  # macOS
                    file.write(bytes(step))
            self.is_spent = False

    def _size(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0


def is_disk_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < _STEP_BYTES


def is_full(error: Exception) -> bool:
    """A quota, or no room for the log's index, comes as an I/O error."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def commit_from_reserve(
    db: sqlite3.Connection, reserve: Reserve, write: Callable[[], R], *, to_the_last: bool = True
) -> R:
    def attempt() -> R:
        with transaction(db):
            return write()

    return _spending(reserve, attempt, to_the_last=to_the_last)


def make_room(db: sqlite3.Connection, reserve: Reserve) -> None:
    """On a full disk: purge erased chats, give their space back, and refill the reserve.

    Deleting a row takes room in the log, so it goes in slices, and the log is emptied after each.
    """

    def run(script: str) -> None:
        _spending(reserve, partial(db.executescript, script))

    ((zeroes_pages,),) = db.execute("PRAGMA secure_delete").fetchall()
    try:
        if (
            reserve.is_whole
            and not reserve.disk_is_full
            and not db.execute("SELECT 1 FROM erased").fetchall()
        ):
            return
        run("PRAGMA secure_delete = OFF; PRAGMA wal_checkpoint")  # the pages leave the file anyway
        while commit_from_reserve(db, reserve, partial(purge, db, _SLICE_ROWS)):
            run("PRAGMA wal_checkpoint")
        for _ in range(0, db.execute("PRAGMA freelist_count").fetchall()[0][0], _SLICE_PAGES):
            run(f"PRAGMA incremental_vacuum({_SLICE_PAGES}); PRAGMA wal_checkpoint")
        run("PRAGMA wal_checkpoint(TRUNCATE)")
    except (sqlite3.Error, OSError) as error:  # what was erased stays so, and the next call goes on
        log.warning("the journal could not give space back: %s", error)
    finally:
        db.execute(f"PRAGMA secure_delete = {zeroes_pages}")
        reserve.refill()


def _spending(reserve: Reserve, attempt: Callable[[], R], *, to_the_last: bool = True) -> R:
    while True:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            if not (is_full(error) and reserve.spend(to_the_last=to_the_last)):
                raise
