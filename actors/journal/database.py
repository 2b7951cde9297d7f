"""Opening the SQLite file: its schema, and the version of that schema."""

import os
import sqlite3
from pathlib import Path

from stagedoor.actors.journal.pieces import remove_orphans
from stagedoor.runtime.config import StartError

# Entry N takes a state from version N to N + 1. A released entry never changes.
MIGRATIONS = (
    """
    CREATE TABLE chats (
        id TEXT PRIMARY KEY, created REAL NOT NULL, parent TEXT, busy INTEGER NOT NULL, body BLOB NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX chats_by_age ON chats (created, id);
    CREATE INDEX chats_by_parent ON chats (parent) WHERE parent IS NOT NULL;
    CREATE INDEX chats_busy ON chats (id) WHERE busy;
    CREATE TABLE events (chat TEXT NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL, body BLOB NOT NULL);
    CREATE UNIQUE INDEX events_by_chat ON events (chat, seq);
    CREATE TABLE ops (
        chat TEXT NOT NULL, op TEXT NOT NULL, tool TEXT NOT NULL, fingerprint BLOB NOT NULL,
        seq INTEGER NOT NULL, outcome BLOB
    );
    CREATE UNIQUE INDEX ops_by_chat ON ops (chat, op);
    CREATE INDEX ops_open ON ops (chat, seq) WHERE outcome IS NULL;
    CREATE TABLE changes (
        chat TEXT NOT NULL, id TEXT NOT NULL, op TEXT NOT NULL, state TEXT NOT NULL, seq INTEGER NOT NULL,
        body BLOB NOT NULL, PRIMARY KEY (chat, id)
    ) WITHOUT ROWID;
    CREATE TABLE contents (
        chat TEXT NOT NULL, id TEXT NOT NULL, time REAL NOT NULL, bulk INTEGER, size INTEGER NOT NULL,
        body BLOB NOT NULL
    );
    CREATE UNIQUE INDEX contents_by_chat ON contents (chat, id);
    CREATE INDEX contents_by_bulk ON contents (bulk) WHERE bulk IS NOT NULL;
    CREATE TABLE pieces (bulk INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE INDEX pieces_by_bulk ON pieces (bulk);
    CREATE TRIGGER content_deleted AFTER DELETE ON contents WHEN old.bulk IS NOT NULL
        BEGIN DELETE FROM pieces WHERE bulk = old.bulk; END;
    CREATE TRIGGER content_replaced AFTER UPDATE ON contents WHEN old.bulk IS NOT NULL
        BEGIN DELETE FROM pieces WHERE bulk = old.bulk; END;
    CREATE TABLE records (
        chat TEXT NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (chat, kind, key)
    ) WITHOUT ROWID;
    CREATE TABLE rules (id TEXT PRIMARY KEY, body BLOB NOT NULL);
    """,
)


def open_database(path: Path | None) -> sqlite3.Connection:
    """Open or create the journal, in memory if there is no path, and bring it to the current version."""
    try:
        if path is not None:
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        db = sqlite3.connect(
            path or ":memory:", isolation_level=None, check_same_thread=False, cached_statements=256
        )
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            db.close()
            raise StartError(
                f"{path} was written by a newer Stagedoor (format {version}; this one reads up to "
                f"{len(MIGRATIONS)}). Upgrade, or pass another --state."
            )
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA journal_size_limit = 8388608")
        db.execute("PRAGMA temp_store = MEMORY")  # or a statement of many rows spills its undo log to a file
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
        remove_orphans(db)
    except (OSError, sqlite3.Error) as error:
        raise StartError(f"cannot open the journal {path}: {error}") from error
    return db
