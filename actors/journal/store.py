"""The journal's database. Every method blocks, and one thread at a time calls them."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec import json, msgpack

from stagedoor.actors.change import Change, ChangeSet
from stagedoor.actors.journal import damage
from stagedoor.actors.journal.pieces import BulkWrite
from stagedoor.actors.journal.reserve import Reserve, commit_from_reserve, is_full, make_room
from stagedoor.actors.journal.rows import (
    ChangeRow,
    ChangeState,
    ChatRow,
    Entry,
    OpRow,
    RecordKind,
    StoredChat,
)
from stagedoor.actors.journal.writing import batch_of, commit, write
from stagedoor.protocol.codec import EncodedEvent
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import OpEnded
from stagedoor.protocol.shapes import Outcome, Rule

log = logging.getLogger(__name__)

_PAGE_BYTES = 256 * 1024


@dataclass(slots=True)
class Deletions:
    """The calls of `chat.delete` that are under way. While there is one, commits may use all the reserve."""

    count: int = 0


class Store:
    def __init__(self, db: sqlite3.Connection, reserve: Reserve | None = None) -> None:
        self.db = db
        self.reserve = reserve
        self.bulk_write: BulkWrite | None = None
        self.deletions = Deletions()
        self._damage: str | None = None
        self._write_failed = False

    def transact(self, entries: Sequence[Entry], queries: Sequence[Callable[["Store"], Any]]) -> list[Any]:
        """Commit the entries, then run the queries. A query that fails gives its exception as its result."""
        if entries:
            self._commit(entries)
            self._write_failed = False
        results = []
        for query in queries:
            try:
                results.append(query(self))
            except Exception as error:
                self.db.rollback()
                results.append(self.failure(error) if damage.is_damage(error) else error)
        return results

    def needs_reserve(self, entries: Sequence[Entry]) -> bool:
        """Whether their commit may draw on the reserve or refill it, as only `transact` can. Never blocks."""
        return bool(self.reserve and self.reserve.is_spent) or any(entry.step.erase for entry in entries)

    def has_stored(self, entries: Sequence[Entry]) -> bool:
        """For a commit whose answer was lost. One without events may as well be made twice."""
        return any(self.has_event(each.chat.id, each.chat.seq) for each in entries if each.encoded)

    def failure(self, error: Exception) -> RpcError:
        """Remember damage or a failed write for `trouble`, and give the error for callers."""
        if not damage.is_damage(error):
            log.error("the journal cannot be written: %s", error)
            self._write_failed = True
            advice = "; free some space, or delete a chat" if is_full(error) else ""
            return RpcError("internal", f"the journal cannot be written: {error}{advice}")
        if self._damage is None:
            self._damage = damage.describe(error)
            log.error("%s", self._damage)
        return RpcError("journal_damaged", self._damage)

    def trouble(self) -> str | None:
        """Why writes cannot be stored, if they cannot."""
        if self._damage:
            return self._damage
        if self.reserve and self.reserve.disk_is_full:
            return "the disk of the state folder is full; free some space, or delete a chat"
        if self._write_failed:
            try:
                self.db.execute(f"PRAGMA user_version = {self._value('PRAGMA user_version')}")
            except sqlite3.OperationalError as error:
                return f"the journal cannot be written: {error}"
            self._write_failed = False
        return None

    def _commit(self, entries: Sequence[Entry]) -> None:
        batch = batch_of(entries, self.bulk_write)
        try:
            commit(batch, self.db)
        except sqlite3.OperationalError as error:
            if not (self.reserve and is_full(error)):
                raise
            self.reserve.wait_for_room()
            commit_from_reserve(
                self.db, self.reserve, partial(write, batch, self.db), to_the_last=self.deletions.count > 0
            )
        if batch.erased and self.reserve:
            make_room(self.db, self.reserve)
        elif self.reserve:
            self.reserve.recover()

    def chat(self, chat: str) -> ChatRow | None:
        body = self._value("SELECT body FROM chats WHERE id = ?", chat)
        return None if body is None else json.decode(body, type=ChatRow)

    def load_chat(self, chat: str) -> StoredChat | None:
        row = self.chat(chat)
        if row is None:
            return None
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

    def load_busy_chats(self) -> list[StoredChat]:
        """All at once, but with only what it takes to end their open operations."""
        busy = "FROM chats INDEXED BY chats_notable"
        decode_chat, decode_change = json.Decoder(ChatRow).decode, json.Decoder(ChangeRow).decode
        found = {
            id: StoredChat(row=decode_chat(body))
            for id, body in self._rows(f"SELECT id, body {busy} WHERE busy")
        }
        own = "ON chat = chats.id WHERE busy"
        unended = "ops INDEXED BY ops_open"
        sql = f"SELECT chat, op, tool, fingerprint {busy} CROSS JOIN {unended} {own} AND outcome IS NULL"
        for chat, *op in self._rows(sql):
            found[chat].open_ops.append(OpRow(*op))
        is_open = f"op IN (SELECT op FROM {unended} WHERE chat = chats.id AND outcome IS NULL)"
        sql = f"SELECT chat, changes.body {busy} CROSS JOIN changes {own} AND {is_open} ORDER BY seq"
        for chat, body in self._rows(sql):
            found[chat].open_changes.append(decode_change(body))
        sql = f"SELECT chat, key, records.body {busy} CROSS JOIN records {own} AND kind = 'chat'"
        for chat, key, body in self._rows(sql):
            found[chat].state[key] = body
        return list(found.values())

    def has_chat(self, chat: str) -> bool:
        return self._value("SELECT 1 FROM chats WHERE id = ?", chat) is not None

    def busy_chats(self, root: str | None = None) -> list[str]:
        sql = "SELECT id FROM chats INDEXED BY chats_notable WHERE busy AND (?1 IS NULL OR root = ?1)"
        return [chat for (chat,) in self._rows(sql, root)]

    def children(self, chat: str) -> list[str]:
        return [child for (child,) in self._rows("SELECT id FROM chats WHERE parent = ?", chat)]

    def events_after(self, chat: str, seq: int, limit: int) -> list[EncodedEvent]:
        return self._page("seq > ? ORDER BY seq", chat, seq, limit)

    def events_before(self, chat: str, seq: int, limit: int) -> list[EncodedEvent]:
        return self._page("seq < ? ORDER BY seq DESC", chat, seq, limit)[::-1]

    def has_event(self, chat: str, seq: int) -> bool:
        return self._value("SELECT 1 FROM events WHERE chat = ? AND seq = ?", chat, seq) is not None

    def op(self, chat: str, op: str) -> OpRow | None:
        sql = "SELECT tool, fingerprint, outcome FROM ops WHERE chat = ? AND op = ?"
        for tool, fingerprint, outcome in self._rows(sql, chat, op):
            if isinstance(outcome, int):
                event = self._value("SELECT body FROM events WHERE chat = ? AND seq = ?", chat, outcome)
                return OpRow(op, tool, fingerprint, json.decode(event or b"", type=OpEnded).outcome)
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

    def changes_of(self, chat: str, op: str, state: ChangeState) -> list[ChangeRow]:
        """Of an operation, or of all in a turn."""
        tail = "AND state = ?2 AND (op = ?3 OR json_extract(CAST(body AS TEXT), '$.turn') = ?3) ORDER BY seq"
        return self._changes(tail, chat, state, op)

    def expired_changes(self, chat: str, limit: int) -> list[ChangeRow]:
        """The newest of those whose content is still kept, oldest first."""
        kept = "id IN (SELECT id FROM contents WHERE chat = ?1)"
        time = "json_extract(CAST(body AS TEXT), '$.time')"
        tail = f"AND state = 'expired' AND {kept} ORDER BY {time} DESC LIMIT ?"
        return self._changes(tail, chat, limit)[::-1]

    def landed_work(self, chat: str) -> list[tuple[Change, bool]]:
        """Oldest first, with False for what is undone. Without transfers and what retention has removed."""
        rows = self._changes("AND state IN ('applied', 'undone') ORDER BY seq", chat)
        sets = ((self.change_set(chat, row), row.state == "applied") for row in rows)
        return [(change, stands) for each, stands in sets if each for change in each.changes]

    def content(self, chat: str, change: str) -> Change | None:
        body = self._content(chat, change)
        return msgpack.decode(body, type=Change) if body else None

    def change_set(self, chat: str, row: ChangeRow) -> ChangeSet | None:
        """The content of any row. A single change is a set of one."""
        if not (body := self._content(chat, row.id)):
            return None
        if row.files:
            return msgpack.decode(body, type=ChangeSet)
        return ChangeSet([msgpack.decode(body, type=Change)], [])

    def _content(self, chat: str, change: str) -> bytes | None:
        for bulk, body in self._rows(
            "SELECT bulk, body FROM contents WHERE chat = ? AND id = ?", chat, change
        ):
            pieces = self._rows("SELECT body FROM pieces WHERE bulk = ? ORDER BY rowid", bulk)
            return bytes(body) or b"".join(piece for (piece,) in pieces)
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
