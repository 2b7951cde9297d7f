"""Large contents are stored ahead of their step, a piece at a time, so that no commit waits long for them.

Pieces count only once a row of `contents` names their `bulk`, and they are deleted with that row.
"""

import sqlite3
from collections.abc import Iterator

from msgspec import msgpack

from stagedoor.actors.journal.rows import Entry
from stagedoor.protocol.limits import KIB

PIECE_BYTES = 256 * KIB

Bulks = dict[str, tuple[int, int]]  # the bulk and the size of each content, by its id


def is_bulky(entry: Entry) -> bool:
    return any(change.size > PIECE_BYTES for change in entry.step.contents.values())


def remove_orphans(db: sqlite3.Connection) -> int:
    """Delete what a crash or a failure left half stored, and return the last bulk in use."""
    in_use = "FROM contents WHERE bulk IS NOT NULL"
    db.execute(f"DELETE FROM pieces WHERE bulk NOT IN (SELECT bulk {in_use})")
    return int(db.execute(f"SELECT max(bulk) {in_use}").fetchall()[0][0] or 0)


class BulkWrite:
    """The large contents of one entry on their way in. Its entry must be committed before another begins."""

    def __init__(self, db: sqlite3.Connection, entry: Entry) -> None:
        self.entry = entry
        self.bulks: Bulks = {}
        self.done = False
        self._db = db
        self._pieces = self._cut()

    def advance(self) -> None:
        """Store one more piece. Blocks."""
        if piece := next(self._pieces, None):
            self._db.execute("INSERT INTO pieces VALUES (?, ?)", piece)
        else:
            self.done = True

    def _cut(self) -> Iterator[tuple[int, memoryview]]:
        bulk = remove_orphans(self._db)
        for id, change in self.entry.step.contents.items():
            if change.size > PIECE_BYTES:
                bulk += 1
                body = memoryview(msgpack.encode(change))
                self.bulks[id] = bulk, len(body)
                for start in range(0, len(body), PIECE_BYTES):
                    yield bulk, body[start : start + PIECE_BYTES]
