import sqlite3
from contextlib import closing

import pytest
from msgspec import json

from stagedoor.actors.journal.database import open_database
from stagedoor.actors.journal.formats import MIGRATIONS
from stagedoor.actors.journal.listing import Cursor, Wanted, list_chats
from stagedoor.actors.journal.rows import ChatRow
from stagedoor.runtime.config import StartError


def test_format_1_gets_one_name_for_each_folder_or_stays_as_it_was(tmp_path):
    path = tmp_path / "journal"
    chats = [("/a/app", "app", "failed"), ("/b/app", "app-2", "idle"), ("/b/app", "app", "idle")]
    with closing(sqlite3.connect(path, isolation_level=None)) as old:
        old.executescript(f"{MIGRATIONS[0][0]}; PRAGMA user_version = 1")
        for n, (root, name, status) in enumerate(chats):
            common = {"mode": "auto", "title": "", "created": n, "updated": n}
            row = ChatRow(id=str(n), root=root, workspace=name, status=status, **common)
            old.execute("INSERT INTO chats VALUES (?, ?, NULL, 0, ?)", (row.id, n, json.encode(row)))
        old.execute("INSERT INTO records VALUES ('2', 'history', '0', ?)", (b"\0",))
        with pytest.raises(StartError, match="damaged"):
            open_database(path)
        assert old.execute("PRAGMA user_version").fetchall() == [(1,)]
        old.execute("DELETE FROM records")
    with closing(open_database(path)) as db:
        rows, _ = list_chats(db, Wanted(needs_first=True), Cursor(), 9)
    assert [(row.id, row.workspace) for row in rows] == [("0", "a/app"), ("2", "app"), ("1", "app")]
