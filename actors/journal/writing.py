"""Turning the steps of many chats into few SQL statements."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import msgspec

from stagedoor.actors.journal.pieces import BulkWrite
from stagedoor.actors.journal.rows import ChatRow, Entry
from stagedoor.actors.journal.search import index, said_in
from stagedoor.protocol.events import OpEnded

_to_json = msgspec.json.Encoder().encode
_to_msgpack = msgspec.msgpack.Encoder().encode

_ROWS_PER_STATEMENT = 128
# A larger outcome is stored once, in its `op_ended`, until retention removes that.
SMALL_OUTCOME_BYTES = 2000
# Each table of a chat, and what tells its rows apart within the chat.
_CHAT_TABLES = {"events": "seq", "ops": "op", "changes": "id", "contents": "id", "records": "kind, key"}
_ON_CONFLICT = {
    "chats": "ON CONFLICT DO UPDATE SET (busy, body, status, needs) = "
    "(excluded.busy, excluded.body, excluded.status, excluded.needs)",
    "events": "",
    "ops": "ON CONFLICT DO UPDATE SET outcome = excluded.outcome",
    "changes": "ON CONFLICT DO UPDATE SET state = excluded.state, seq = excluded.seq, body = excluded.body",
    "contents": "ON CONFLICT DO UPDATE SET bulk = excluded.bulk, size = excluded.size, body = excluded.body",
    "records": "ON CONFLICT DO UPDATE SET body = excluded.body",
    "rules": "ON CONFLICT DO NOTHING",
}

Row = tuple[Any, ...]


class Batch(msgspec.Struct, frozen=True, kw_only=True):
    """A group of entries as plain rows, which are cheap to send to another process."""

    tables: dict[str, list[Row]]
    gone_changes: list[Row]
    gone_records: list[Row]
    said: list[tuple[str, str, list[str]]]
    erased: list[str]


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        db.rollback()


def batch_of(entries: Sequence[Entry], bulk_write: BulkWrite | None) -> Batch:
    """Of several versions of a row, only the last is kept."""
    events: list[Row] = []
    rules: list[Row] = []
    ops: dict[Row, Row] = {}
    changes: dict[Row, Row | None] = {}
    contents: dict[Row, Row] = {}
    records: dict[Row, Row | None] = {}
    for entry in entries:
        chat, now, step = entry.chat.id, entry.chat.updated, entry.step
        first_seq = entry.chat.seq - len(entry.encoded) + 1
        events += [(chat, event.seq, now, event.json) for event in entry.encoded]
        rules += [(rule.id, _to_json(rule)) for rule in step.rules]
        large = {
            event.op: encoded.seq
            for event, encoded in zip(step.events, entry.encoded, strict=True)
            if len(encoded.json) > SMALL_OUTCOME_BYTES and isinstance(event, OpEnded)
        }
        for op in step.ops.values():
            outcome = op.outcome and (large.get(op.op) or _to_json(op.outcome))
            ops[chat, op.op] = (chat, op.op, op.tool, op.fingerprint, first_seq, outcome)
        for key, row in step.changes.items():
            changes[chat, key] = (chat, key, row.op, row.state, row.seq, _to_json(row)) if row else None
        for key, change in step.contents.items():
            if bulk_write and bulk_write.entry is entry and key in bulk_write.bulks:
                contents[chat, key] = (chat, key, now, *bulk_write.bulks[key], b"")
            else:
                body = _to_msgpack(change)
                contents[chat, key] = (chat, key, now, None, len(body), body)
        for (kind, key), record in step.records.items():
            records[chat, kind, key] = None if record is None else (chat, kind, key, record)
    chats = {entry.chat.id: entry.chat for entry in entries}.values()
    return Batch(
        tables={
            "chats": list(map(_chat_columns, chats)),
            "events": events,
            "ops": list(ops.values()),
            "changes": [row for row in changes.values() if row],
            "contents": list(contents.values()),
            "records": [row for row in records.values() if row],
            "rules": rules,
        },
        gone_changes=[key for key, row in changes.items() if row is None],
        gone_records=[key for key, row in records.items() if row is None],
        said=list(said_in(entries)),
        erased=[entry.chat.id for entry in entries if entry.step.erase],
    )


def commit(batch: Batch, db: sqlite3.Connection) -> None:
    with transaction(db):
        write(batch, db)
        if batch.erased:
            purge(db)


def write(batch: Batch, db: sqlite3.Connection) -> None:
    """In the caller's transaction. An erased chat is gone at once, and `purge` removes its rows."""
    for table, rows in batch.tables.items():
        _insert(db, table, rows)
    if batch.gone_changes:
        db.executemany("DELETE FROM changes WHERE chat = ? AND id = ?", batch.gone_changes)
        db.executemany("DELETE FROM contents WHERE chat = ? AND id = ?", batch.gone_changes)
    if batch.gone_records:
        db.executemany("DELETE FROM records WHERE chat = ? AND kind = ? AND key = ?", batch.gone_records)
    for said in batch.said:
        index(db, *said)
    for chat in batch.erased:
        numbers = db.execute("DELETE FROM chat_numbers WHERE chat = ? RETURNING number", (chat,))
        db.executemany("DELETE FROM search WHERE rowid = ?", numbers.fetchall())
        db.execute("DELETE FROM chats WHERE id = ?", (chat,))
        db.execute("INSERT OR IGNORE INTO erased VALUES (?)", (chat,))


def purge(db: sqlite3.Connection, most_rows: int = -1) -> bool:
    """Remove the rows of erased chats, or so many from one table, and say whether more may be left."""
    for (chat,) in db.execute("SELECT chat FROM erased").fetchall():
        for table, key in _CHAT_TABLES.items():
            some = f"SELECT {key} FROM {table} WHERE chat = ?1 LIMIT ?2"
            gone = db.execute(
                f"DELETE FROM {table} WHERE chat = ?1 AND ({key}) IN ({some})", (chat, most_rows)
            )
            if gone.rowcount == most_rows:
                return True
        db.execute("DELETE FROM erased WHERE chat = ?", (chat,))
    return False


def _chat_columns(row: ChatRow) -> Row:
    return row.id, row.created, row.parent, row.busy, _to_json(row), row.root, row.status, row.needs


def _insert(db: sqlite3.Connection, table: str, rows: Collection[Row]) -> None:
    """Many rows to a statement: sqlite3 gives up the GIL for each, and getting it back is the cost."""
    remaining, left = iter(rows), len(rows)
    while left:
        # Powers of two keep the prepared statements few.
        count = min(_ROWS_PER_STATEMENT, 1 << left.bit_length() - 1)
        values = list(chain.from_iterable(islice(remaining, count)))
        one = f"({','.join('?' * (len(values) // count))})"
        db.execute(f"INSERT INTO {table} VALUES {','.join([one] * count)} {_ON_CONFLICT[table]}", values)
        left -= count
