"""Finding damage in the journal, and naming it with the way out."""

import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from stagedoor.actors.journal.reserve import is_disk_full
from stagedoor.protocol.limits import MIB

# A larger journal would slow the start, so only what the start reads is checked.
_CHECKED_AT_START_BYTES = 8 * MIB
_READ_AT_START = ("rules", "workspaces")
_JSON_TABLES = ("chats", "events", "changes", "rules")


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or type(error) is msgspec.DecodeError


def describe(cause: object) -> str:
    return (
        f"the journal is damaged ({cause}). Your project's files are not affected. Stop the server, and "
        "serve a copy that `stagedoor backup` made (--state COPY), or move journal.sqlite* out of the "
        "state folder to start with no chats."
    )


def check_quickly(db: sqlite3.Connection, size: int) -> str | None:
    """The first fault that a start has time to find."""
    if size <= _CHECKED_AT_START_BYTES:
        return _first_fault(db, "quick_check(1)")
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}.intersection(_READ_AT_START)
    return next(filter(None, (_first_fault(db, f"quick_check({table})") for table in tables)), None)


def check_fully(path: Path) -> tuple[bool, str]:
    """Read all of a journal, also a running server's. Gives whether it is whole, and a line for people."""
    if not path.exists():
        return True, "Journal: none yet"
    try:
        with closing(open_to_read(path)) as db:
            fault = find_fault(db)
    except sqlite3.Error as error:
        return False, f"Journal: {describe(error) if is_damage(error) else f'cannot read {path}: {error}'}"
    if not fault and is_disk_full(path.parent):
        return False, "Journal: whole, but its disk is full; free some space, or delete a chat"
    return not fault, f"Journal: {describe(fault) if fault else 'whole'}"


def open_to_read(path: Path) -> sqlite3.Connection:
    """Also on a full or read-only disk, where the log's index cannot be made."""
    address, log = f"{path.absolute().as_uri()}?mode=ro", Path(f"{path}-wal")
    db = sqlite3.connect(address, uri=True)
    try:
        db.execute("PRAGMA schema_version").fetchall()
    except sqlite3.Error as error:
        db.close()
        if is_damage(error) or (log.exists() and log.stat().st_size):
            raise
        return sqlite3.connect(f"{address}&immutable=1", uri=True)  # no server has it open
    return db


def find_fault(db: sqlite3.Connection) -> str | None:
    return _first_fault(db, "integrity_check(1)") or _unreadable_row(db)


def _first_fault(db: sqlite3.Connection, pragma: str) -> str | None:
    verdict: str = db.execute(f"PRAGMA {pragma}").fetchall()[0][0]
    return None if verdict == "ok" else verdict.splitlines()[-1]


def _unreadable_row(db: sqlite3.Connection) -> str | None:
    """SQLite checks its own structure, and not what a long row holds."""
    for table in _JSON_TABLES:
        if db.execute(f"SELECT 1 FROM {table} WHERE NOT json_valid(CAST(body AS TEXT)) LIMIT 1").fetchall():
            return f"a row of {table} cannot be read"
    return None
