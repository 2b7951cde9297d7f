"""Removing old events and before-images, oldest first. What belongs to an open operation stays."""

import heapq
import logging
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import trio
from msgspec import json, structs

from stagedoor.actors.journal.actor import JournalMessage, query
from stagedoor.actors.journal.reserve import make_room
from stagedoor.actors.journal.store import Store
from stagedoor.actors.journal.writing import SMALL_OUTCOME_BYTES
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import OpEnded
from stagedoor.protocol.limits import MIB, Limits
from stagedoor.protocol.text import shorten
from stagedoor.runtime.actor import ActorDied, Mailbox
from stagedoor.runtime.supervisor import Policy, Task

log = logging.getLogger(__name__)

# A pass goes in slices, since commits wait behind each.
_SLICE_ROWS = 200
_SLICE_BYTES = 8 * MIB
_FIRST_PASS_SECONDS = 30
_KEPT_OUTCOME_CHARS = 1000
_DAY_SECONDS = 86_400


class Retention(Task):
    """`remove_files` gets the time before which the before-images that lie outside the journal go."""

    def __init__(
        self,
        journal: Mailbox[JournalMessage],
        limits: Limits,
        now: Callable[[], float],
        remove_files: Callable[[float], Awaitable[None]],
    ) -> None:
        super().__init__("retention", Policy())
        self._journal = journal
        self._limits = limits
        self._now = now
        self._remove_files = remove_files

    async def work(self) -> None:
        await trio.sleep(min(_FIRST_PASS_SECONDS, self._limits.retention_check_seconds))
        while True:
            sweep = _Pass(self._limits, self._now())
            with suppress(ActorDied, RpcError, sqlite3.OperationalError):  # the next pass tries again
                while await query(self._journal, sweep.slice):
                    pass
            await self._remove_files(self._now() - self._limits.retention_days * _DAY_SECONDS)
            if sweep.removed:
                log.info("removed old history", extra={"rows": sweep.removed})
            await trio.sleep(self._limits.retention_check_seconds)


class _Row(NamedTuple):
    time: float
    table: str
    chat: str
    key: int | str
    size: int


class _Pass:
    def __init__(self, limits: Limits, now: float) -> None:
        self.removed = 0
        self._max_bytes = limits.retention_bytes
        self._too_old = now - limits.retention_days * _DAY_SECONDS
        # Whatever the size, a client that has just dropped off can still resume.
        self._too_new = max(self._too_old, now - limits.retention_check_seconds)
        self._rows: Iterator[_Row] | None = None
        self._spared: set[str] = set()  # a chat's events go from the first on, and never leave a gap

    def slice(self, store: Store) -> bool:
        """Remove a few rows, and say whether there may be more."""
        db = store.db
        self._rows = self._rows or heapq.merge(
            _scan(db, "events", "seq", "length(body)"), _scan(db, "contents", "id", "size")
        )
        excess, freed, more = _used_bytes(db) - self._max_bytes, 0, False
        db.execute("BEGIN IMMEDIATE")
        for count, row in enumerate(islice(self._rows, _SLICE_ROWS), start=1):
            if row.time >= (self._too_new if freed < excess else self._too_old):
                break
            if self._remove_event(db, row) if row.table == "events" else self._remove_content(db, row):
                self.removed += 1
                freed += row.size
            if more := count == _SLICE_ROWS or freed >= _SLICE_BYTES or 0 < excess <= freed:
                break
        db.execute("COMMIT")
        if freed:
            db.executescript("PRAGMA incremental_vacuum(4096)")
        if store.reserve and not more:
            make_room(db, store.reserve)
        return more

    def _remove_event(self, db: sqlite3.Connection, row: _Row) -> bool:
        open_op = "SELECT 1 FROM ops INDEXED BY ops_open WHERE chat = ? AND outcome IS NULL AND seq <= ?"
        if row.chat in self._spared or db.execute(open_op, (row.chat, row.key)).fetchall():
            self._spared.add(row.chat)
            return False
        sql = "DELETE FROM events WHERE chat = ? AND seq = ? RETURNING body"
        for (body,) in db.execute(sql, (row.chat, row.key)).fetchall():
            if len(body) > SMALL_OUTCOME_BYTES and json.decode(body)["type"] == "op_ended":
                _shrink_outcome(db, json.decode(body, type=OpEnded))
        return True

    def _remove_content(self, db: sqlite3.Connection, row: _Row) -> bool:
        unsettled = (
            "SELECT id FROM changes WHERE chat = ?1 AND id = ?2 AND state IN ('held', 'accepted', 'writing')"
        )
        sql = f"DELETE FROM contents WHERE chat = ?1 AND id = ?2 AND NOT EXISTS ({unsettled})"
        return db.execute(sql, (row.chat, row.key)).rowcount > 0


def _scan(db: sqlite3.Connection, table: str, key: str, size: str) -> Iterator[_Row]:
    """A table's rows in the order stored, with no cursor left open between slices."""
    sql = f"SELECT rowid, time, chat, {key}, {size} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    last = 0
    while page := db.execute(sql, (last, _SLICE_ROWS)).fetchall():
        last = page[-1][0]
        yield from (_Row(time, table, *rest) for _, time, *rest in page)


def _used_bytes(db: sqlite3.Connection) -> int:
    pages, free, size = (
        int(db.execute(f"PRAGMA {name}").fetchall()[0][0])
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def _shrink_outcome(db: sqlite3.Connection, event: OpEnded) -> None:
    """An outcome outlives its event, so that a repeated `op` never runs again. Its bulk does not."""
    whole = event.outcome
    text = shorten(whole.text, _KEPT_OUTCOME_CHARS)
    kept = structs.replace(whole, text=text, diff=None, stdout=None, stderr=None, truncated=True)
    db.execute(
        "UPDATE ops SET outcome = ? WHERE chat = ? AND op = ?", (json.encode(kept), event.chat, event.op)
    )
