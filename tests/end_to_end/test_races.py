"""An accept against a cancel, on the real process: whichever wins, every report agrees with the disk."""

import os
import random
from collections import Counter

import trio

from tests.support.wire import Chat, Refused

RACES = int(os.environ.get("SOAK_RACES", "200"))
CHATS = 4
OLD, NEW = "one\ntwo\n", "one\nTWO\n"


async def race(chat, other, file, rng):
    kind = rng.choice(("create", "edit", "delete"))
    before, after = None if kind == "create" else OLD, None if kind == "delete" else NEW
    if before:
        file.write_text(before)
        await chat.tool("read_file", path=file.name)
    if after:
        pending = await chat.stage("write_file", path=file.name, content=after)
    else:
        pending = await chat.stage("delete_file", path=file.name)
    op, said = pending["op"], {}

    def content():
        return file.read_text() if file.exists() else None

    async def accept():
        try:
            said["accept"] = await chat.answer(pending)
        except Refused as refused:
            said["accept"] = refused.code
        said["disk at the answer"] = content()

    async def cancel():
        said["cancel"] = (await other.call("op.cancel", op=op))["state"]

    first, second = rng.sample((accept, cancel), 2)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(first)
        await trio.sleep(rng.choice((0, 0, 0.001, 0.01, 0.05)) * rng.random())  # the head start
        nursery.start_soon(second)

    outcome = await chat.outcome(op)
    await chat.wire.event("op_ended", op=op)
    if said["cancel"] == "cancelled":
        expected = "unknown_pending", "cancelled", before, before, ["withdrawn"]
    else:
        expected = "applied", "ok", after, after, ["accepted"]
    resolutions = [event["resolution"] for event in chat.wire.seen("pending_resolved", id=pending["id"])]
    assert (said["accept"], outcome["status"], said["disk at the answer"], content(), resolutions) == expected
    assert [event["outcome"] for event in chat.wire.seen("op_ended", op=op)] == [outcome]
    assert len(chat.wire.seen("cancel_requested", op=op)) == (said["cancel"] == "cancel_requested")
    return said["cancel"], content()


async def test_an_accept_against_a_cancel_never_gives_a_false_outcome(server, root):
    ends, files = Counter(), {}

    async def run_chat(number):
        rng = random.Random(number)
        async with server.connect() as wire, server.connect() as other:
            chat = await wire.chat()
            for index in range(number, RACES, CHATS):
                end, files[f"f{index}"] = await race(chat, Chat(other, chat.id), root / f"f{index}", rng)
                ends[end] += 1

    async with trio.open_nursery() as nursery:
        for number in range(CHATS):
            nursery.start_soon(run_chat, number)
    assert server.stop() == 0
    expected = {name: text for name, text in files.items() if text is not None}
    assert {file.name: file.read_text() for file in root.iterdir()} == expected
    assert ends["cancelled"] and ends["cancel_requested"], f"these were no races: {ends}"
    print(f"{ends.total():,} races; the cancel was answered {dict(ends)}")
