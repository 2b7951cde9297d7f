"""A state folder on a disk of 40 MB."""

import os

import httpx2

from tests.support.wire import Chat, Refused

MIB = 1024 * 1024


def health(server):
    response = httpx2.get(f"{server.http}/healthz")
    return response.status_code, response.text


async def write_until_refused(chat):
    for number in range(200):
        try:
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
        refused = await write_until_refused(other)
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
