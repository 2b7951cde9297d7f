"""Each format of the journal, as the step to it from the one before. A released step never changes."""

import sqlite3
from collections.abc import Callable

from msgspec import json

from stagedoor.actors.journal.rows import ChatRow
from stagedoor.actors.journal.search import index_stored
from stagedoor.actors.journal.workspaces import name_workspaces

_FORMAT_1 = """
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
"""

# Also from here on, the `outcome` of an op may be the `seq` of the event that holds it.
_FORMAT_2 = """
    ALTER TABLE chats ADD COLUMN root TEXT NOT NULL DEFAULT '';
    ALTER TABLE chats ADD COLUMN status TEXT NOT NULL DEFAULT 'idle';
    ALTER TABLE chats ADD COLUMN needs TEXT;
    DROP INDEX chats_busy;
    CREATE INDEX chats_notable ON chats (created, id) WHERE busy OR needs IS NOT NULL OR status != 'idle';
    CREATE INDEX chats_by_root ON chats (root, created, id);
    CREATE TABLE workspaces (root TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, added INTEGER NOT NULL);
    CREATE TABLE erased (chat TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE chat_numbers (number INTEGER PRIMARY KEY, chat TEXT NOT NULL UNIQUE, root TEXT NOT NULL);
    CREATE VIRTUAL TABLE search USING fts5 (
        title, words, tokenize = ascii, prefix = '1 2 3', detail = none, columnsize = 0
    );
    CREATE TRIGGER chat_created AFTER INSERT ON chats
        BEGIN INSERT INTO chat_numbers (chat, root) VALUES (new.id, new.root); END;
"""


def _fill_format_2(db: sqlite3.Connection) -> None:
    bodies = db.execute("SELECT body FROM chats ORDER BY created, id").fetchall()
    rows = [json.decode(body, type=ChatRow) for (body,) in bodies]
    # Format 1 could give two folders one name. It stays with the folder that bore it last.
    borne = [(row.root, row.workspace) for row in reversed(rows)]
    db.executemany("INSERT OR IGNORE INTO workspaces VALUES (?, ?, 0)", borne)
    names = name_workspaces(db, dict(borne))
    for row in rows:
        row.workspace = names[row.root]
        sql = "UPDATE chats SET root = ?, status = ?, needs = ?, body = ? WHERE id = ?"
        db.execute(sql, (row.root, row.status, row.needs, json.encode(row), row.id))
        db.execute("INSERT INTO chat_numbers (chat, root) VALUES (?, ?)", (row.id, row.root))
        index_stored(db, row.id, row.title)


# A script, and what fills its new tables, in one transaction.
MIGRATIONS: tuple[tuple[str, Callable[[sqlite3.Connection], None] | None], ...] = (
    (_FORMAT_1, None),
    (_FORMAT_2, _fill_format_2),
)
