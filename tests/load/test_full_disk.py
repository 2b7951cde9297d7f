"""A state folder on a disk of 40 MB."""

import os
import sys

import httpx2
import pytest
import trio

from tests.support.model import Reply
from tests.support.wire import Chat, Refused

MIB = 1024 * 1024


def health(server):
    response = httpx2.get(f"{server.http}/healthz")
    return response.status_code, response.text


async def write_until_refused(wire):
    """From new chats, since one alone is stopped at its share."""
    for number in range(200):
        try:
            chat = await wire.chat(mode="auto")
            outcome = await chat.tool(
                "write_file", path=f"{chat.id}-{number}", content=os.urandom(50_000).hex()
            )
        except Refused as refused:
            return refused
        assert outcome["status"] == "ok"
    raise AssertionError("the disk never filled")


async def test_on_a_full_disk_health_fails_the_server_starts_and_deleting_makes_room(small_disk, serve):
    server = serve(disk=small_disk)
    async with server.connect() as wire:
        large, other = await wire.chat(mode="auto"), await wire.chat(mode="auto")
        for number in range(12):
            await large.tool("write_file", path=f"large-{number}", content=os.urandom(MIB // 2).hex())
        small_disk.fill()
        status, text = health(server)
        assert status == 503 and "delete a chat" in text
        assert (await other.tool("write_file", path="a", content=os.urandom(50_000).hex()))["status"] == "ok"
        refused = await write_until_refused(wire)
        assert refused.code == "internal" and "delete a chat" in refused.message
    server.kill()
    server.start()
    async with server.connect() as wire:
        assert (await wire.call("server.info"))["protection"]["kind"] == "overlay"
        small_disk.fill()
        await wire.call("chat.delete", chat=large.id)
        assert health(server) == (200, "ok\n")
        assert (await Chat(wire, other.id).tool("write_file", path="b", content="x"))["status"] == "ok"


async def test_on_a_full_disk_a_draft_can_be_seen_discarded_and_deleted(small_disk, serve):
    server = serve(disk=small_disk)
    async with server.connect() as wire:
        chats = [await wire.chat(mode="sandboxed", draft=True) for _ in range(2)]
        for chat in chats:
            assert (await chat.tool("run_shell", command="head -c 2M /dev/urandom > a"))["exit_code"] == 0
        small_disk.fill()
        refused = await chats[0].tool("write_file", path="a2", content="x")
        assert (refused["status"], refused["code"]) == ("failed", "draft_full")
        page = await chats[0].call("draft.get")
        assert [file["path"] for file in page["files"]] == ["a"]
        for make_room in (
            chats[0].call("draft.discard", version=page["version"]),
            chats[1].call("chat.delete"),
        ):
            small_disk.fill()
            await make_room
            assert health(server) == (200, "ok\n")


def test_on_a_full_disk_doctor_says_so_and_a_stopped_server_is_copied(small_disk, serve, tmp_path):
    serve(disk=small_disk).stop()
    small_disk.fill()
    said = small_disk.cli("doctor").stdout
    assert "FIX  Journal: whole, but its disk is full" in said
    assert "Views cannot be tried" in said and "not confined" not in said
    assert small_disk.cli("backup", tmp_path / "copy").returncode == 0


async def leave_free(disk, wire, size):
    chat = await wire.chat(mode="auto")
    for number in range(20):  # the journal's log reaches its size, which is much of so small a margin
        await chat.tool("write_file", path=f"{chat.id}-{number}", content="x" * 200_000)
    # What the log still holds would grow the journal later, on nobody's account.
    settle = "import sqlite3; sqlite3.connect('state/journal.sqlite').execute('PRAGMA wal_checkpoint')"
    await trio.run_process([*disk.entrance, "env", "-C", disk.path, sys.executable, "-c", settle])
    (disk.seen / "ballast").write_bytes(bytes(disk.free - size))


async def repeat_until_overloaded(step):
    with pytest.raises(Refused, match="kept for other chats") as refused:
        for number in range(200):
            await step(number)
    assert refused.value.code == "overloaded"


async def assert_works(server, chat):
    assert health(server) == (200, "ok\n")
    assert (await chat.tool("run_shell", command="echo fine | tee note"))["stdout"] == "fine\n"


@pytest.mark.parametrize("way", ["writes", "output", "temp files"])
async def test_a_chat_cannot_fill_the_disk_a_little_at_a_time(small_disk, serve, way):
    server = serve(disk=small_disk)
    async with server.connect() as wire:
        await leave_free(small_disk, wire, 6 * MIB)
        greedy, other = await wire.chat(mode="auto"), await wire.chat(mode="auto")

        async def step(number):
            if way == "writes":
                await greedy.tool("write_file", path=f"{number}", content="x" * 400_000)
            else:
                target = f'> "$TMPDIR/{number}"' if way == "temp files" else "| base64"
                await greedy.tool("run_shell", command=f"head -c 300K /dev/urandom {target}")

        await repeat_until_overloaded(step)
        await assert_works(server, other)
        (small_disk.seen / "ballast").unlink()
        await assert_works(server, greedy)


async def test_a_client_of_the_agent_token_cannot_fill_the_disk_with_many_chats(small_disk, serve):
    server = serve(disk=small_disk)
    agent = server.agent_token
    async with server.connect() as wire, server.connect(agent) as greedy, server.connect(agent) as other:
        person, made = await wire.chat(mode="auto"), []
        await leave_free(small_disk, wire, 6 * MIB)

        async def write(client, size):
            made.append(Chat(client, (await client.call("chat.create", draft=True))["chat"]))
            return await made[-1].tool("write_file", path="a", content="x" * size)

        await repeat_until_overloaded(lambda _: write(greedy, 150_000))
        assert (await write(other, 1))["status"] == "ok"
        await assert_works(server, person)
        for chat in made[-4:-1]:
            await wire.call("chat.delete", chat=chat.id)
        assert (await write(greedy, 1))["status"] == "ok"


async def test_a_client_of_the_agent_token_cannot_fill_the_disk_with_empty_chats(small_disk, serve):
    server = serve(disk=small_disk)
    async with server.connect() as wire, server.connect(server.agent_token) as greedy:
        await leave_free(small_disk, wire, 4 * MIB)

        async def create(_):
            calls = [await greedy.send("chat.create", title=os.urandom(100).hex()) for _ in range(20)]
            for call in calls:
                await greedy.result(call)

        await repeat_until_overloaded(create)
        await assert_works(server, await wire.chat(mode="auto"))


async def test_an_agent_that_passes_its_share_of_the_disk_is_told_why(small_disk, serve, model):
    server = serve(model.config(), disk=small_disk)
    call = ("run_shell", '{"command": "head -c 400K /dev/zero > $(mktemp)"}')
    model.script(*[Reply(calls=[call])] * 20)
    async with server.connect() as wire:
        await leave_free(small_disk, wire, 4 * MIB)
        chat = await wire.chat(agent="model", mode="auto")
        outcome = await chat.outcome((await chat.call("input.send", text="go"))["op"])
        assert outcome["status"] == "failed" and "Traceback" not in server.log
        assert "kept for other chats" in str(model.requests[-1].body)
