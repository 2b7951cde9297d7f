"""What a released version stored opens whole in this one.

Each archive in `formats/` is a state as that format wrote it, and never changes. `formats/make.py` tells
what happened in it.
"""

import json
import tarfile

import pytest

from stagedoor.actors.journal.database import MIGRATIONS
from tests.actors.journal.formats.make import FORMATS, LARGE, LATIN, STORED_ROOT, config, move_root
from tests.support.conversation import queued, say, turn_outcome, waiting
from tests.support.media import PDF, opened
from tests.support.server import Server
from tests.support.wire import Chat


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def server(request, tmp_path, root, model):
    with tarfile.open(FORMATS / f"{request.param}.tar.xz") as archive:
        for entry in archive:
            (tmp_path / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / entry.name).write_bytes(archive.extractfile(entry).read())
    server = Server(tmp_path, roots=[root], config=config(model))
    move_root(server.state / "journal.sqlite", STORED_ROOT, str(root))
    server.start()
    yield server
    server.stop()
    assert "Traceback" not in server.log


def without_additions(new, old):
    """`new`, less the fields that `old` does not have."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_additions(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_additions, new, old))
    return new


async def test_a_stored_state_reads_whole_and_its_work_goes_on(server, tmp_path, root, model):
    answers = json.loads((tmp_path / "answers.json").read_text().replace(STORED_ROOT, str(root)))
    async with server.connect() as wire:
        for method, params, stored in answers:
            assert without_additions(await wire.call(method, **params), stored) == stored, (method, params)
        listed = (await wire.call("chat.list"))["chats"]
        chats = {"child" if "parent" in each else each["title"]: Chat(wire, each["chat"]) for each in listed}
        assert chats.keys() == {"Files", "Talk", "Reasoning", "child"}
        assert [each["parent"] for each in listed if "parent" in each] == [chats["Talk"].id]
        for query, title in {
            "talk first answer fourth": "Talk",
            "seen": "Reasoning",
            "files": "Files",
        }.items():
            found = (await wire.call("chat.list", query=query, workspace="project"))["chats"]
            assert [each["title"] for each in found] == [title]
        await files_go_on(chats["Files"], root)
        await talk_goes_on(chats["Talk"], root, model)

        assert (await chats["child"].call("change.undo"))["results"][0]["result"] == "applied"
        assert not (root / "child.txt").exists()
        assert (await say(chats["Reasoning"], "<again>"))["status"] == "ok"
        assert model.requests[-1].said("assistant").split() == ["<looking>", "<seen>"]
        # The stored reasoning was sent. Its signature covers the old root, so the turn went on without it.
        assert "signature" in model.refusals.pop()


async def files_go_on(chat, root):
    await chat.call("chat.watch")
    repeated = await chat.call("tool.call", op="read a.txt", tool="read_file", args={"path": "a.txt"})
    assert repeated["text"] == "old\n"
    # What was read stays read, and the stored rule lets its command run unasked.
    write = {"tool": "write_file", "args": {"path": "latin.txt", "content": "x"}}
    await chat.wire.send("tool.call", chat=chat.id, op="write", **write)
    assert await chat.answer((await waiting(chat))[0], "reject") == "rejected"
    command = {"tool": "run_shell", "args": {"command": "touch made.txt"}}
    assert (await chat.call("tool.call", op="run", **command))["status"] == "ok"

    (root / "large.txt").write_text(f"first\n{LARGE}last\n".replace("line 50", "edited", 1))
    undone = (await chat.call("change.undo", since=0))["results"]
    assert [each["result"] for each in undone] == ["applied"] * 5
    assert {path.name: path.read_bytes() for path in root.iterdir()} == {
        "a.txt": b"old\n",
        "large.txt": LARGE.replace("line 50", "edited", 1).encode(),
        "latin.txt": LATIN,
        "gone.txt": b"x\n",
        "child.txt": b"child\n",
    }


async def talk_goes_on(chat, root, model):
    wire = chat.wire
    snapshot = await chat.call("chat.watch", after=0)
    await wire.until(lambda: any((e["chat"], e["seq"]) == (chat.id, snapshot["seq"]) for e in wire.events))
    expired = await wire.event("pending_resolved", chat=chat.id, resolution="expired")
    assert (await chat.call("pending.get", id=expired["id"]))["new_text"] == "held\n"
    assert not (root / "held.txt").exists()
    assert await queued(chat) == (["<third>", "<fourth>"], True)

    await chat.call("input.send", text="<third>", route="queue", id="m3")  # a resend is not delivered twice
    await chat.call("queue.resume")
    statuses = [(await turn_outcome(chat, number))["status"] for number in (1, 2, 3, 4)]
    assert statuses == ["ok", "lost", "ok", "ok"]
    request = model.requests[-1]
    for words in ("<first>", "<attached notes>", "<second>", "<third>", "<fourth>", "<later>"):
        assert request.said("user").count(words) == 1, words
    assert request.said("assistant").split() == ["<reading>", "<first", "answer>", "<writing>", "done"]
    read, delegated, _held = request.results
    assert read == "amended\n" and "<child's answer>" in delegated
    media = dict(request.media)
    assert opened(media["image/png"]).size == (8, 8) and media["application/pdf"] == PDF
