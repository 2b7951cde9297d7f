"""Pages of the chat list. Each shape of query has an index, so none reads every chat."""

import math
import sqlite3
from dataclasses import dataclass
from typing import NamedTuple, Self

from msgspec import json

from stagedoor.actors.journal.rows import ChatRow
from stagedoor.actors.journal.search import expression_of
from stagedoor.protocol.shapes import ChatStatus


@dataclass(frozen=True, slots=True, kw_only=True)
class Wanted:
    query: str = ""
    status: ChatStatus | None = None
    root: str | None = None
    needs_first: bool = False


class Cursor(NamedTuple):
    """Just past a chat. In a search `age` is the chat's number, and else the time of its creation."""

    among_needs: bool = True
    age: float = math.inf
    chat: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError`."""
        age, chat = text.removeprefix("!").split("/", 1)
        if not float(age) >= 0:
            raise ValueError(age)
        return cls(text.startswith("!"), float(age), chat)

    def __str__(self) -> str:
        return f"{'!' * self.among_needs}{self.age!r}/{self.chat}"


def list_chats(
    db: sqlite3.Connection, wanted: Wanted, after: Cursor, limit: int
) -> tuple[list[ChatRow], Cursor | None]:
    """A page, newest first, and where the next begins."""
    found = []
    if wanted.needs_first and after.among_needs:
        found, after = _select(db, wanted, True, after, limit + 1), Cursor()
    if len(found) <= limit:
        found += _select(db, wanted, False if wanted.needs_first else None, after, limit + 1 - len(found))
    rows = [json.decode(body, type=ChatRow) for *_, body in found[:limit]]
    if len(found) <= limit:
        return rows, None
    return rows, Cursor(wanted.needs_first and rows[-1].needs is not None, found[limit - 1][0], rows[-1].id)


def _select(
    db: sqlite3.Connection, wanted: Wanted, needs: bool | None, after: Cursor, limit: int
) -> list[tuple[float, bytes]]:
    terms = ["1"]
    if needs is not None:
        terms.append("needs IS NOT NULL" if needs else "needs IS NULL")
    if wanted.status:
        terms.append(
            "status = :status" if wanted.status == "idle" else "status != 'idle' AND status = :status"
        )
    state = " AND ".join(terms)
    notable = "INDEXED BY chats_notable" if needs or wanted.status not in (None, "idle") else ""
    if wanted.query:
        # The index gives its matches newest first, so a common word costs no more than a page.
        among = f"SELECT number FROM chats {notable} CROSS JOIN chat_numbers ON chat = id WHERE {state}"
        sql = f"""
            SELECT number, body FROM search
            CROSS JOIN chat_numbers ON number = search.rowid CROSS JOIN chats ON id = chat
            WHERE search MATCH :query AND search.rowid < :number AND {state}
            {f"AND +search.rowid IN ({among})" if notable else ""}
            {"AND chat_numbers.root = :root" if wanted.root else ""}
            ORDER BY search.rowid DESC LIMIT :limit"""
    else:
        sql = f"""
            SELECT created, body FROM chats {notable} WHERE (created, id) < (:age, :chat) AND {state}
            {"AND root = :root" if wanted.root else ""}
            ORDER BY created DESC, id DESC LIMIT :limit"""
    values = {"query": expression_of(wanted.query), "status": wanted.status, "root": wanted.root}
    place = {"age": after.age, "number": int(min(after.age, 2**53)), "chat": after.chat, "limit": limit}
    return db.execute(sql, values | place).fetchall()
