import sqlite3
from contextlib import closing

import pytest
import trio

from stagedoor.actors.change import Change, Content
from stagedoor.actors.journal.actor import Commit, Journal, query
from stagedoor.actors.journal.database import open_database
from stagedoor.actors.journal.pieces import PIECE_BYTES, BulkWrite
from stagedoor.actors.journal.rows import ChatRow, Entry, Step
from stagedoor.actors.journal.store import Store
from stagedoor.runtime.actor import Mailbox
from stagedoor.runtime.offload import Threads
from stagedoor.runtime.reply import Future


def change_of(byte, size=3 * PIECE_BYTES):
    return Change("path", None, Content(bytes(range(256)) + byte * size))


def entry_of(chat, **step):
    row = ChatRow(id=chat, workspace="w", root="/w", mode="supervised", title="", created=0, updated=0)
    return Entry(row, Step(**step), [], False)


def count_pieces(store):
    return store.db.execute("SELECT count(*) FROM pieces").fetchall()[0][0]


@pytest.fixture
async def journal(nursery):
    """Commits entries and returns them in the order published, and then answers a query."""
    mailbox, published = Mailbox("journal", 100), []

    async def commit(*entries, then):
        published.clear()
        for entry in entries:
            mailbox.post(Commit(entry, Future().reply))
        with trio.fail_after(30):
            return await query(mailbox, then), list(published)

    with closing(open_database(None)) as db:
        nursery.start_soon(Journal(mailbox, Store(db), Threads(1), published.append).run)
        yield commit


async def test_other_chats_pass_a_large_commit_but_its_own_chat_and_queries_do_not(journal):
    large, behind, other = entry_of("a", contents={"1": change_of(b"x")}), entry_of("a"), entry_of("b")
    second = entry_of("c", contents={"1": change_of(b"y"), "2": change_of(b"z"), "3": change_of(b"s", 1)})

    def read(store):
        return [store.content("a", "1"), *(store.content("c", id) for id in "123")]

    contents, order = await journal(large, behind, second, other, then=read)
    assert order == [other, large, behind, second]
    assert contents == [change_of(b"x"), *second.step.contents.values()]


@pytest.mark.parametrize(
    "step", [{"changes": {"1": None}}, {"erase": True}, {"contents": {"1": change_of(b"s", 1)}}]
)
async def test_pieces_go_with_their_content(journal, step):
    for byte in (b"x", b"y"):
        assert (await journal(entry_of("a", contents={"1": change_of(byte)}), then=count_pieces))[0] == 4
    assert (await journal(entry_of("a", **step), then=count_pieces))[0] == 0


def test_pieces_that_a_crash_left_are_removed_at_the_next_start(tmp_path):
    with closing(open_database(tmp_path / "journal")) as db:
        BulkWrite(db, entry_of("a", contents={"1": change_of(b"x")})).advance()
    with closing(sqlite3.connect(tmp_path / "journal")) as db:
        assert count_pieces(Store(db)) == 1
    with closing(open_database(tmp_path / "journal")) as db:
        assert count_pieces(Store(db)) == 0
