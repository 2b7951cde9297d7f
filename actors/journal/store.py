"""The journal's database. Every method blocks, and one thread at a time calls them."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import json, msgpack

from stagedoor.actors.change import Change
from stagedoor.actors.journal.pieces import BulkWrite
from stagedoor.actors.journal.rows import ChangeRow, ChatRow, Entry, OpRow, RecordKind, StoredChat
from stagedoor.actors.journal.writing import write_entries
from stagedoor.protocol.codec import EncodedEvent
from stagedoor.protocol.shapes import Outcome, Rule

_PAGE_BYTES = 256 * 1024


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.bulk_write: BulkWrite | None = None

    def transact(self, entries: Sequence[Entry], queries: Sequence[Callable[["Store"], Any]]) -> list[Any]:
        """Commit the entries, then run the queries. A query that fails gives its exception as its result."""
        if entries:
            self.db.execute("BEGIN IMMEDIATE")
            try:
                write_entries(self.db, entries, self.bulk_write)
                self.db.execute("COMMIT")
            finally:
                self.db.rollback()
        results = []
        for query in queries:
            try:
                results.append(query(self))
            except Exception as error:
                self.db.rollback()
                results.append(error)
        return results

    def load_chat(self, chat: str) -> StoredChat | None:
        body = self._value("SELECT body FROM chats WHERE id = ?", chat)
        if body is None:
            return None
        row = json.decode(body, type=ChatRow)
        open_ops, open_changes = [], []
        if row.busy:
            unended = "FROM ops WHERE chat = ?1 AND outcome IS NULL"
            open_ops = [OpRow(*op) for op in self._rows(f"SELECT op, tool, fingerprint {unended}", chat)]
            open_changes = self._changes(f"AND op IN (SELECT op {unended}) ORDER BY seq", chat)
        return StoredChat(
            row=row,
            known_ops=self._names("op", "ops WHERE chat = ?", chat),
            receipts=self._names("key", "records WHERE chat = ? AND kind = 'receipt'", chat),
            reads={path: digest.decode() for path, digest in self.records(chat, "read").items()},
            state=self.records(chat, "chat"),
            open_ops=open_ops,
            open_changes=open_changes,
        )

    def has_chat(self, chat: str) -> bool:
        return self._value("SELECT 1 FROM chats WHERE id = ?", chat) is not None

    def busy_chats(self) -> list[str]:
        return [chat for (chat,) in self._rows("SELECT id FROM chats WHERE busy")]

    def children(self, chat: str) -> list[str]:
        return [child for (child,) in self._rows("SELECT id FROM chats WHERE parent = ?", chat)]

    def chats(self, before: tuple[float, str], limit: int) -> list[ChatRow]:
        sql = "SELECT body FROM chats WHERE (created, id) < (?, ?) ORDER BY created DESC, id DESC LIMIT ?"
        return [json.decode(body, type=ChatRow) for (body,) in self._rows(sql, *before, limit)]

    def events_after(self, chat: str, seq: int, limit: int) -> list[EncodedEvent]:
        return self._page("seq > ? ORDER BY seq", chat, seq, limit)

    def events_before(self, chat: str, seq: int, limit: int) -> list[EncodedEvent]:
        return self._page("seq < ? ORDER BY seq DESC", chat, seq, limit)[::-1]

    def has_event(self, chat: str, seq: int) -> bool:
        return self._value("SELECT 1 FROM events WHERE chat = ? AND seq = ?", chat, seq) is not None

    def op(self, chat: str, op: str) -> OpRow | None:
        sql = "SELECT tool, fingerprint, outcome FROM ops WHERE chat = ? AND op = ?"
        for tool, fingerprint, outcome in self._rows(sql, chat, op):
            return OpRow(op, tool, fingerprint, outcome and json.decode(outcome, type=Outcome))
        return None

    def change(self, chat: str, change: str) -> ChangeRow | None:
        return next(iter(self._changes("AND id = ?", chat, change)), None)

    def landed_changes(self, chat: str, before: int, limit: int) -> list[ChangeRow]:
        tail = "AND state IN ('applied', 'undone') AND seq < ? ORDER BY seq DESC LIMIT ?"
        return self._changes(tail, chat, before, limit)

    def undoable_changes(self, chat: str, since: int, limit: int) -> list[ChangeRow]:
        return self._changes(
            "AND state = 'applied' AND seq > ? ORDER BY seq DESC LIMIT ?", chat, since, limit
        )

    def content(self, chat: str, change: str) -> Change | None:
        for bulk, body in self._rows(
            "SELECT bulk, body FROM contents WHERE chat = ? AND id = ?", chat, change
        ):
            pieces = self._rows("SELECT body FROM pieces WHERE bulk = ? ORDER BY rowid", bulk)
            return msgpack.decode(body or b"".join(piece for (piece,) in pieces), type=Change)
        return None

    def record(self, chat: str, kind: RecordKind, key: str) -> bytes | None:
        sql = "SELECT body FROM records WHERE chat = ? AND kind = ? AND key = ?"
        body: bytes | None = self._value(sql, chat, kind, key)
        return body

    def records(self, chat: str, kind: RecordKind, first_key: str = "") -> dict[str, bytes]:
        sql = "SELECT key, body FROM records WHERE chat = ? AND kind = ? AND key >= ? ORDER BY key"
        return dict(self._rows(sql, chat, kind, first_key))

    def rules(self) -> list[Rule]:
        return [json.decode(body, type=Rule) for (body,) in self._rows("SELECT body FROM rules")]

    def remove_rule(self, rule: str) -> None:
        self.db.execute("DELETE FROM rules WHERE id = ?", (rule,))

    def _changes(self, tail: str, chat: str, *values: object) -> list[ChangeRow]:
        rows = self._rows(f"SELECT body FROM changes WHERE chat = ?1 {tail}", chat, *values)
        return [json.decode(body, type=ChangeRow) for (body,) in rows]

    def _page(self, order: str, chat: str, seq: int, limit: int) -> list[EncodedEvent]:
        page, size = [], 0
        sql = f"SELECT seq, body FROM events WHERE chat = ? AND {order} LIMIT ?"
        cursor = self.db.execute(sql, (chat, seq, limit))
        for number, body in cursor:
            page.append(EncodedEvent(number, body))
            size += len(body)
            if size >= _PAGE_BYTES:
                break
        cursor.close()
        return page

    def _names(self, column: str, source: str, chat: str) -> set[str]:
        # As one value: sqlite3 gives up the GIL for each row.
        return json.decode(
            self._value(f"SELECT json_group_array({column}) FROM {source}", chat), type=set[str]
        )

    def _rows(self, sql: str, *values: object) -> list[Any]:
        return self.db.execute(sql, values).fetchall()

    def _value(self, sql: str, *values: object) -> Any:
        rows = self._rows(sql, *values)
        return rows[0][0] if rows else None
