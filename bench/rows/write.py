"""What a staged and accepted write costs, in bare echoes and against the released commit."""

from bench.load import Throughput, in_rotation, open_chats, saturate
from bench.run import Figure, Run, medians
from bench.server import serve
from bench.yardstick import echo_cpu_us


async def top_rate(run: Run, *, released: bool = False) -> Throughput:
    """100 new chats on 100 connections, each with one write under way at all times."""
    run.say(f"writes in 100 new chats{', released commit' * released}")
    async with serve(run, released=released) as server:
        connections = await open_chats(server, run.size(100, 10))
        return await saturate(server.process, map(in_rotation, connections), run.size(10, 0.3))


async def measure(run: Run) -> list[Figure]:
    return medians([await _round(run) for _ in run.rounds])


async def _round(run: Run) -> list[Figure]:
    before = await top_rate(run, released=True)
    writes = await top_rate(run)
    echo_us = await echo_cpu_us(run)
    return [
        Figure("Staged and accepted writes, 100 chats", writes.rate, "a second"),
        Figure("The same, released commit", before.rate, "a second"),
        Figure("Top rate, against the released commit", writes.rate / before.rate, "times", 2, at_least=True),
        Figure("Server CPU per write", writes.cpu_us, "µs"),
        Figure("The same, released commit", before.cpu_us, "µs"),
        Figure("Server CPU per bare echo", echo_us, "µs"),
        Figure("Cost of a write", writes.cpu_us / echo_us, "echoes", target=12),
        Figure("Load generator's CPU", writes.own_cpu_seconds / writes.seconds * 100, "% of a core"),
    ]
