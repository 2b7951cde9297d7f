"""What a released version stored opens whole in this one.

Each file in `formats/` is a dump of a journal as that format wrote it, and never changes. It holds a chat
with an applied edit, a stored rule and a finished turn, killed with a write held and a message queued.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from stagedoor.actors.journal.database import MIGRATIONS
from tests.support.model import ModelServer
from tests.support.wire import Chat

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
async def test_a_stored_state_opens_whole(serve, root, version):
    with ModelServer() as model:
        server = serve(model.config())
        server.stop()
        (server.state / "journal.sqlite").unlink()
        with closing(sqlite3.connect(server.state / "journal.sqlite")) as db, db:
            db.executescript((FORMATS / f"{version}.sql").read_text())
            moved = "CAST(replace(CAST(body AS TEXT), '/srv/project', ?) AS BLOB)"
            for table in ("chats", "rules"):
                db.execute(f"UPDATE {table} SET body = {moved}", (str(root),))
        (root / "a.txt").write_text("new\n")
        server.start()
        async with server.connect() as wire:
            (info,) = (await wire.call("chat.list"))["chats"]
            chat = Chat(wire, info["chat"])
            snapshot = await chat.call("chat.watch", after=0)
            await wire.until(lambda: len(wire.events) == snapshot["seq"])
            assert info["title"] == "Stored"
            assert [(await chat.outcome(op))["status"] for op in ("read", "edit")] == ["ok", "ok"]
            (expired,) = wire.seen("pending_resolved", resolution="expired")
            assert (await chat.call("pending.get", id=expired["id"]))["new_text"] == "held\n"
            assert [rule["workspace"] for rule in (await wire.call("rule.list"))["rules"]] == ["project"]
            same = await chat.call("tool.call", op="read", tool="read_file", args={"path": "a.txt"})
            assert same["text"] == "old\n"
            assert (await chat.call("change.undo"))["results"][0]["result"] == "applied"
            assert (root / "a.txt").read_text() == "old\n"
            assert ([each["text"] for each in snapshot["queue"]], snapshot["queue_paused"]) == (
                ["third"],
                True,
            )
            sent = await chat.call("input.send", text="third", route="queue", id="m3")
            await chat.call("queue.resume")
            assert (await chat.outcome(sent["op"]))["status"] == "ok"
        history = model.requests[-1].said("user")
        assert [history.count(word) for word in ("first", "second", "third")] == [1, 1, 1]
