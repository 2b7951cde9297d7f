"""Chats, connections and commands come and go for ten minutes. Nothing may pile up."""

import asyncio
import itertools
import statistics
import time

from bench.load import Chat
from bench.run import Figure, Run, expect
from bench.server import Server, serve

_VISITS_A_SECOND = 10
_SAMPLES = 60
_GROWTH_PERCENT = 5
_SETTLE_SECONDS = 0.2


async def measure(run: Run) -> list[Figure]:
    seconds, count = run.size((600, _SAMPLES), (1.2, 3))
    numbers = itertools.count()
    levels: dict[str, list[float]] = {"Memory": [], "Tasks": [], "File descriptors": []}
    async with serve(run) as server:
        started = time.perf_counter()
        for _ in range(count):
            run.say(f"{time.perf_counter() - started:.0f} of {seconds} s")
            async with asyncio.TaskGroup() as tasks:
                for _ in range(round(seconds / count * _VISITS_A_SECOND)):
                    tasks.create_task(_visit(server, next(numbers)))
                    await asyncio.sleep(1 / _VISITS_A_SECOND)
            await asyncio.sleep(_SETTLE_SECONDS)  # levels are read between visits
            levels["Memory"].append(server.process.memory_bytes() / 1e6)
            levels["File descriptors"].append(server.process.open_files())
            levels["Tasks"].append((await server.gauges())["tasks"])
    figures = [Figure("Visits in ten minutes of churn", next(numbers), "")]
    for what, values in levels.items():
        # The first third is left out: idle chats pile up until the first of them leave memory.
        middle, last = (statistics.median(values[count * n // 3 : count * (n + 1) // 3]) for n in (1, 2))
        figures += [
            Figure(f"{what} in the last third", last, "MB" if what == "Memory" else ""),
            Figure(f"{what} in churn, growth", (last / middle - 1) * 100, "%", _GROWTH_PERCENT),
        ]
    return figures


async def _visit(server: Server, number: int) -> None:
    """Connect, make a chat, write, run a command, and drop the connection while another write waits."""
    wire = await server.connect()
    chat = await Chat.create(wire, server.files)
    await chat.write()
    if number % 5 < 2:
        cancels = number % 5 == 1
        approval = wire.approval_of(chat.id, "command")
        args = {"command": "sleep 20" if cancels else "seq 1000"}
        outcome = await wire.start("tool.call", chat=chat.id, op="command", tool="run_shell", args=args)
        await wire.call("pending.resolve", chat=chat.id, id=await approval, action="accept")
        if cancels:
            await wire.call("op.cancel", chat=chat.id, op="command")
        result = await outcome
        expect(result["status"] == ("cancelled" if cancels else "ok"), f"a command ended so: {result}")
    await chat.stage()
    if number % 2:
        await wire.call("chat.delete", chat=chat.id)
    await wire.close()
