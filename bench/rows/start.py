"""From `stagedoor serve` until it listens, on a new state and on a large one."""

import asyncio
import statistics
from pathlib import Path

from bench.run import Figure, Run
from bench.server import serve_in

_CREATED_AT_ONCE = 200


async def measure(run: Run) -> list[Figure]:
    chats = run.size(100_000, 400)
    scratch = run.scratch()
    empty = await _starts(run, scratch, "no chats")
    run.say(f"storing {chats:,} chats")
    async with serve_in(scratch) as server:
        wire = await server.connect()
        for _ in range(chats // _CREATED_AT_ONCE):
            await asyncio.gather(*(wire.call("chat.create") for _ in range(_CREATED_AT_ONCE)))
    return empty + await _starts(run, scratch, "100,000 stored chats")


async def _starts(run: Run, scratch: Path, what: str) -> list[Figure]:
    run.say(f"starting with {what}")
    cpu, memory = [], []
    for _ in range(run.size(5, 1)):
        async with serve_in(scratch) as server:
            await (await server.connect()).call("chat.list", limit=1)
            cpu.append(server.process.cpu_seconds())
            memory.append(server.process.memory_bytes() / 1e6)
    return [
        Figure(f"CPU to start, {what}", statistics.median(cpu), "s", target=0.5),
        Figure(f"Memory at start, {what}", statistics.median(memory), "MB", target=60),
    ]
