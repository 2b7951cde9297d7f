"""The full-text index: one entry for each chat, which holds the distinct words of its title and messages.

So a query's words may come from different messages, and a message with no new word writes nothing.
"""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, json

from stagedoor.actors.journal.rows import Entry
from stagedoor.protocol.events import ChatChanged, InputReceived, OpEnded

MESSAGE_CHARS = 100_000  # of each message, from its start
CHAT_WORDS = 20_000  # the newest distinct words of each chat, since a new word rewrites its entry
_WORD_CHARS = 64

_ACCENTS = re.compile("[\u0300-\u036f]")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: each character is a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]{{1,{_WORD_CHARS}}}")


class _Said(Struct):
    """The part of a history entry, a message or an outcome that is indexed."""

    text: str = ""


_decode = json.Decoder(_Said).decode


def words_of(text: str) -> list[str]:
    """Without case or accents. Each is letters and digits alone, and so one token to the index."""
    return _WORD.findall(_ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold())


def expression_of(query: str) -> str:
    """An FTS5 query for all these words, of which the last may be unfinished."""
    return " ".join(f'"{word}"' for word in words_of(query) or [""]) + "*"


def said_in(entries: Sequence[Entry]) -> Iterator[tuple[str, str, list[str]]]:
    """The arguments of `index`, for each entry that brings a text or a title."""
    for entry in entries:
        row, step, texts = entry.chat, entry.step, []
        retitled = row.seq == len(step.events) and row.title != ""  # its first step
        for (kind, _), body in step.records.items():
            if kind == "history" and body:
                texts.append(_decode(body).text)
        for event in step.events:
            if type(event) is ChatChanged:
                retitled = True
            elif type(event) is InputReceived:
                texts.append(event.message.text)
            elif type(event) is OpEnded and event.op in step.ops and step.ops[event.op].tool == "turn":
                texts.append(event.outcome.text)
        if texts or retitled:
            yield row.id, row.title, texts


def index_stored(db: sqlite3.Connection, chat: str, title: str) -> None:
    """Index a chat from what the journal has kept of it."""
    sources = (
        "SELECT body FROM records WHERE chat = ? AND kind = 'history' ORDER BY key",
        "SELECT outcome FROM ops WHERE chat = ? AND tool = 'turn' AND outcome IS NOT NULL",
        """SELECT json_extract(CAST(body AS TEXT), '$.message') FROM events WHERE chat = ?
           AND instr(substr(body, 1, 40), CAST('"type":"input_received"' AS BLOB))""",
    )
    index(db, chat, title, (_decode(body).text for sql in sources for (body,) in db.execute(sql, (chat,))))


def index(db: sqlite3.Connection, chat: str, title: str, texts: Iterable[str]) -> None:
    """In the caller's transaction, after the chat's row is written."""
    entries = "chat_numbers LEFT JOIN search ON search.rowid = number"
    sql = f"SELECT number, title, words FROM {entries} WHERE chat = ?"
    ((number, old_title, old_words),) = db.execute(sql, (chat,)).fetchall()
    words = dict.fromkeys((old_words or "").split())
    known = len(words)
    for text in texts:
        words.update(dict.fromkeys(words_of(text[:MESSAGE_CHARS])))
    title = " ".join(words_of(title))
    if len(words) > known or title != (old_title or ""):
        sql = "INSERT OR REPLACE INTO search (rowid, title, words) VALUES (?, ?, ?)"
        db.execute(sql, (number, title, " ".join(list(words)[-CHAT_WORDS:])))
