"""Store a state as a server writes it: `python -m tests.actors.journal.formats.make`, with the Python that
has that server installed. The archive holds the state, the project, and what the server answered about them.
"""

import base64
import json
import os
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import trio

from tests.support.conversation import say, send, waiting
from tests.support.media import PDF, image
from tests.support.model import ModelServer, Reply, call
from tests.support.server import Server
from tests.support.wire import Chat

FORMATS = Path(__file__).parent
STORED_ROOT = "/srv/project"
LARGE = "".join(f"line {number % 100} of a large file\n" for number in range(20_000))  # stored in pieces
LATIN = "café crème, déjà vu\r\n".encode("cp1252")


def config(model):
    # However old the archive gets, retention must leave it alone.
    return model.config() + model.config("anthropic", "other") + "[limits]\nretention_days = 1e6\n"


def move_root(journal, old, new):
    with closing(sqlite3.connect(journal)) as db, db:
        for table, column in [("ops", "outcome")] + [
            (t, "body") for t in ("chats", "rules", "events", "records")
        ]:
            moved = f"CAST(replace(CAST({column} AS TEXT), ?, ?) AS BLOB)"
            db.execute(
                f"UPDATE {table} SET {column} = {moved} WHERE instr({column}, ?)", (old, new, old.encode())
            )
        for table in ("chats", "chat_numbers", "workspaces"):
            if db.execute("SELECT 1 FROM pragma_table_info(?) WHERE name = 'root'", (table,)).fetchall():
                db.execute(f"UPDATE {table} SET root = ? WHERE root = ?", (new, old))


async def change_files(wire, root):
    """By a client's own tool calls. It ends with a write held."""
    chat = await wire.chat(title="Files")
    for name, data in {
        "a.txt": b"old\n",
        "large.txt": LARGE.encode(),
        "latin.txt": LATIN,
        "gone.txt": b"x\n",
    }.items():
        (root / name).write_bytes(data)
        await chat.call("tool.call", op=f"read {name}", tool="read_file", args={"path": name})
    await chat.answer(await chat.stage("write_file", path="a.txt", content="new\n"), text="amended\n")
    await chat.answer(await chat.stage("write_file", path="large.txt", content=f"first\n{LARGE}last\n"))
    edits = [{"old_text": "vu", "new_text": "lu"}]
    await chat.answer(await chat.stage("edit_file", path="latin.txt", edits=edits))
    await chat.answer(await chat.stage("delete_file", path="gone.txt"))
    await chat.answer(
        await chat.stage("write_file", path="no.txt", content="no\n"), "reject", note="not this"
    )
    await chat.answer(await chat.stage("write_file", path="undone.txt", content="undone\n"))
    await chat.call("change.undo")
    command = await chat.stage("run_shell", command="touch made.txt")
    await chat.answer(command, always=True)
    await chat.answer((await waiting(chat))[0])
    await chat.outcome(command["op"])
    await chat.stage("write_file", path="expired.txt", content=f"expired\n{LARGE}")
    return chat.id


async def converse(wire, model):
    """It ends in the middle of a turn, with a write held and two messages queued."""
    thinker = await wire.chat(agent="other", title="Reasoning")
    model.script(Reply("<looking>", [call("list_directory")], reasoning="<thought>"), Reply("<seen>"))
    await say(thinker, "<look>")

    chat = await wire.chat(agent="model", title="Talk")
    files = {"picture.png": image(), "paper.pdf": PDF, "notes.txt": b"<attached notes>\n"}
    uploads = [{"name": name, "data": base64.b64encode(data).decode()} for name, data in files.items()]
    model.script(
        Reply("<reading>", [call("read_file", path="a.txt")]),
        Reply(calls=[call("delegate", task="<task>")]),
        Reply(calls=[call("write_file", path="child.txt", content="child\n")]),
        Reply("<child's answer>"),
        Reply("<first answer>"),
        Reply("<writing>", [call("write_file", path="held.txt", content="held\n")]),
    )
    turn = await send(chat, "<first>", attachments=uploads, id="m1")
    (pending,) = await waiting(chat)
    await Chat(wire, pending["chat"]).answer(pending)
    await chat.outcome(turn)
    await send(chat, "<second>", route="queue", id="m2")
    await waiting(chat)
    await send(chat, "<third>", route="queue", id="m3")
    await send(
        chat, "<fourth>", route="queue", id="m4", attachments=[{"name": "later.txt", "data": "PGxhdGVyPg=="}]
    )


async def read_all(wire):
    """Each `[method, params, result]` that a restart leaves as it is."""
    answers = []

    async def ask(method, **params):
        answers.append([method, params, await wire.call(method, **params)])
        return answers[-1][2]

    await ask("rule.list")
    for info in (await wire.call("chat.list"))["chats"]:
        chat = info["chat"]
        await ask("change.list", chat=chat)
        for event in (await ask("chat.events", chat=chat, before=info["seq"] + 1, limit=1000))["events"]:
            if event["type"] == "op_ended":
                await ask("op.wait", chat=chat, op=event["op"])
            elif event.get("resolution") == "expired":
                await ask("pending.get", chat=chat, id=event["id"])
    return answers


async def live(server, model):
    server.start()
    async with server.connect() as wire:
        await change_files(wire, server.root)
        server.kill()
    server.start()
    async with server.connect() as wire:
        await converse(wire, model)
        answers = await read_all(wire)
        server.kill()
    return answers


def main():
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as model:
        home = Path(scratch).resolve()
        root = home / "project"
        root.mkdir()
        server = Server(home, roots=[root], config=config(model), env={"HOME": str(home / "home")})
        try:
            answers = trio.run(live, server, model)
        finally:
            server.kill()
        (home / "answers.json").write_text(json.dumps(answers).replace(str(root), STORED_ROOT))
        journal = server.state / "journal.sqlite"
        move_root(journal, str(root), STORED_ROOT)
        with closing(sqlite3.connect(journal)) as db:
            db.execute("VACUUM")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            assert db.execute("SELECT count(DISTINCT bulk) FROM pieces").fetchone()[0] >= 2
        with tarfile.open(FORMATS / f"{version}.tar.xz", "x:xz") as archive:  # a stored format never changes
            kept = (
                home / "answers.json",
                journal,
                *(server.state / "attachments").rglob("*"),
                *root.rglob("*"),
            )
            for path in filter(Path.is_file, kept):
                assert os.fsencode(home.name) not in path.read_bytes(), path
                entry = tarfile.TarInfo(str(path.relative_to(home)))
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(entry, file)


if __name__ == "__main__":
    main()
