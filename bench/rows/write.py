"""What a staged and accepted write costs, in bare echoes."""

from bench.load import Throughput, in_rotation, open_chats, saturate
from bench.run import Figure, Run
from bench.server import serve
from bench.yardstick import echo_cpu_us


async def top_rate(run: Run) -> Throughput:
    """100 new chats on 100 connections, each with one write under way at all times."""
    run.say("writes in 100 new chats")
    async with serve(run) as server:
        connections = await open_chats(server, run.size(100, 10))
        return await saturate(server.process, map(in_rotation, connections), run.size(10, 0.3))


async def measure(run: Run) -> list[Figure]:
    writes = await top_rate(run)
    echo_us = await echo_cpu_us(run)
    return [
        Figure("Staged and accepted writes, 100 chats", writes.rate, "a second"),
        Figure("Server CPU per write", writes.cpu_us, "µs"),
        Figure("Server CPU per bare echo", echo_us, "µs"),
        Figure("Cost of a write", writes.cpu_us / echo_us, "echoes", reach=10),
        Figure("Load generator's CPU", writes.own_cpu_seconds / writes.seconds * 100, "% of a core"),
    ]
