"""Opening the SQLite file, and bringing it to the current format."""

import os
import sqlite3
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from stagedoor.actors.journal import damage
from stagedoor.actors.journal.formats import MIGRATIONS
from stagedoor.actors.journal.pieces import remove_orphans
from stagedoor.runtime.config import StartError

_OLDEST_SQLITE = (3, 35)
_SETTINGS = (
    "auto_vacuum = INCREMENTAL",
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS a plain sync leaves the data in the drive's cache
    "journal_size_limit = 8388608",
    "temp_store = MEMORY",  # or a statement of many rows spills its undo log to a file
)


def open_database(path: Path | None) -> sqlite3.Connection:
    """Open or create the journal, in memory if there is no path. Raises `StartError`."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StartError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and the journal needs "
            f"{'.'.join(map(str, _OLDEST_SQLITE))} or later. Install Stagedoor with a newer Python."
        )
    try:
        with ExitStack() as on_failure:
            if path is not None:
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            db = sqlite3.connect(
                path or ":memory:", isolation_level=None, check_same_thread=False, cached_statements=256
            )
            on_failure.callback(db.close)
            _prepare(db, path)
            on_failure.pop_all()
    except (OSError, sqlite3.Error, msgspec.DecodeError) as error:
        cause = damage.describe(error) if damage.is_damage(error) else error
        raise StartError(f"cannot open the journal {path}: {cause}") from error
    return db


def join_database(path: Path, _side: object) -> sqlite3.Connection:
    """A second connection to a journal that is open, for the I/O process."""
    db = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, isolation_level=None, cached_statements=256)
    _configure(db)
    return db


def _configure(db: sqlite3.Connection) -> None:
    for setting in _SETTINGS:
        db.execute(f"PRAGMA {setting}")


def _prepare(db: sqlite3.Connection, path: Path | None) -> None:
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise StartError(
            f"{path} was written by a newer Stagedoor (format {version}; this one reads up to "
            f"{len(MIGRATIONS)}). Upgrade, or pass another --state."
        )
    if path and (fault := damage.check_quickly(db, path.stat().st_size)):
        raise StartError(f"cannot open the journal {path}: {damage.describe(fault)}")
    _configure(db)
    for number, (script, fill) in enumerate(MIGRATIONS[version:], start=version + 1):
        db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number};")
        if fill:
            fill(db)
        db.execute("COMMIT")
    with suppress(sqlite3.OperationalError):  # a full disk; the next large write tries again
        remove_orphans(db)
