"""Whether many chats, or a long history, make anything dearer."""

import asyncio
import itertools
import os
import shutil
import signal
import time

from bench.load import Chat, Step, in_rotation, open_chats, saturate
from bench.rows.write import top_rate
from bench.run import Figure, Run, expect, medians
from bench.server import Server, serve, serve_in

_CONFIG = "[limits]\npending_total = 20000\n"
_READS_AT_ONCE = 250


async def measure_waiting(run: Run) -> list[Figure]:
    few = await top_rate(run)
    quiet_seconds = run.size(10, 0.2)
    async with serve(run, _CONFIG) as server:
        empty_bytes, empty_own_bytes = server.process.memory_bytes(), server.process.own_memory_bytes()
        groups = await _fill(run, server)
        count = sum(map(len, groups))
        chat_bytes = (server.process.memory_bytes() - empty_bytes) / count
        own_chat_bytes = (server.process.own_memory_bytes() - empty_own_bytes) / count

        run.say("waiting")
        before = server.process.cpu_seconds()
        await asyncio.sleep(quiet_seconds)
        quiet_share = (server.process.cpu_seconds() - before) / quiet_seconds

        run.say(f"writes in {count:,} chats")
        many = await saturate(server.process, map(_accept_and_stage, groups), run.size(15, 0.3))
        gauges = await server.gauges()
        expect(gauges["live_chats"] == gauges["pending"] == count, "not every chat is live and waiting")
        await server.process.stop(signal.SIGKILL)
    return [
        Figure("Memory per waiting chat, at 10,000", chat_bytes / 1000, "KB", target=25),
        Figure("The same without the I/O process", own_chat_bytes / 1000, "KB"),
        # The kernel counts CPU time in steps of 10 ms, so one step in 10 s is the least that can show.
        Figure("CPU while they wait", round(quiet_share * 100, 3), "% of a core", target=0.1),
        Figure("Server CPU per write, 10,000 live chats", many.cpu_us, "µs"),
        Figure("A write at 10,000 chats, against 100", many.cpu_us / few.cpu_us, "times", target=1.5),
    ]


async def measure_recovery(run: Run) -> list[Figure]:
    killed = {released: await _kill_while_waiting(run, released) for released in (True, False)}
    rounds = []
    for _ in run.rounds:
        before, now = [await _recovery_seconds(run, server, released) for released, server in killed.items()]
        rounds.append(
            [
                Figure("Ready again after kill -9 with 10,000 waiting", now, "s"),
                Figure("The same, released commit", before, "s"),
                Figure("Recovery, against the released commit", now / before, "times", target=0.25),
            ]
        )
    return medians(rounds)


async def _kill_while_waiting(run: Run, released: bool) -> Server:
    async with serve(run, _CONFIG, released=released) as server:
        await _fill(run, server)
        await server.process.stop(signal.SIGKILL)
    (server.scratch / "state").rename(server.scratch / "killed")
    return server


async def _recovery_seconds(run: Run, killed: Server, released: bool) -> float:
    run.say(f"recovering after kill -9{', released commit' * released}")
    state = killed.scratch / "state"
    shutil.copytree(killed.scratch / "killed", state)
    if not run.quick:
        os.sync()
    started = time.perf_counter()
    async with serve_in(killed.scratch, _CONFIG, released=released) as server:
        seconds = time.perf_counter() - started
        wire = await server.connect()
        page = {"next": None}
        while True:
            page = await wire.call("chat.list", cursor=page["next"])
            expect({chat["status"] for chat in page["chats"]} == {"idle"}, "a chat was not recovered")
            if not page.get("next"):
                break
    shutil.rmtree(state)
    return seconds


async def _fill(run: Run, server: Server) -> list[list[Chat]]:
    """Chats by connection, each watched and holding a write."""
    connections, chats_each = run.size((100, 100), (10, 20))
    run.say(f"staging a write in each of {connections * chats_each:,} chats")
    groups = await open_chats(server, connections, chats_each)
    await asyncio.gather(*map(_stage_in_each, groups))
    return groups


async def _stage_in_each(chats: list[Chat]) -> None:
    for chat in chats:
        await chat.stage()


def _accept_and_stage(chats: list[Chat]) -> Step:
    """One write's worth of work, after which every chat waits again."""
    rotation = itertools.cycle(chats)

    async def step() -> None:
        chat = next(rotation)
        await chat.accept()
        await chat.stage()

    return step


async def measure_history(run: Run) -> list[Figure]:
    """One write at a time on both sides, since one chat alone cannot share its syncs as a hundred do."""
    events, seconds = run.size((100_000, 5), (1000, 0.2))
    async with serve(run) as server:
        run.say("writes in 100 new chats, one at a time")
        (new_chats,) = await open_chats(server, 1, run.size(100, 10))
        new = await saturate(server.process, [in_rotation(new_chats)], seconds)

        run.say(f"giving a chat {events:,} events")
        wire = await server.connect()
        chat = await Chat.create(wire, server.files)
        (server.files.root / "read.txt").write_text("text\n")
        read = {"chat": chat.id, "tool": "read_file", "args": {"path": "read.txt"}}
        for first in range(0, events // 2, _READS_AT_ONCE):
            ops = (f"read-{number}" for number in range(first, first + _READS_AT_ONCE))
            await asyncio.gather(*(wire.call("tool.call", op=op, **read) for op in ops))
        expect((await wire.call("chat.watch", chat=chat.id))["seq"] >= events, "the chat has too few events")

        run.say("writes in that chat")
        old = await saturate(server.process, [chat.write], seconds)
    return [
        Figure("Server CPU per write, one at a time, new chats", new.cpu_us, "µs"),
        Figure(
            "A write after 100,000 events, against new chats", old.cpu_us / new.cpu_us, "times", target=1.5
        ),
    ]
