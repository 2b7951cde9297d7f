"""Past its capacity the server refuses work at once, and afterwards it is as quick as before."""

import asyncio
import itertools
import statistics
import time

from bench.files import content_of
from bench.load import Chat, accept_latencies, open_chats, ticks
from bench.rows.write import top_rate
from bench.run import Figure, Run, expect, percentile
from bench.server import serve
from bench.wire import Refused

_TIMES_TOP_RATE = 3
_IDLE_RATE = 50
# The short run is over before it could meet the real limit.
_QUICK_CONFIG = "[limits]\ntool_calls_at_work = 8\n"


async def measure(run: Run) -> list[Figure]:
    rate, seconds = (await top_rate(run)).rate * _TIMES_TOP_RATE, run.size(10, 0.4)
    taken: list[float] = []
    refused: list[float] = []
    async with serve(run, run.size("", _QUICK_CONFIG)) as server:
        (probe,) = await open_chats(server, 1)
        before = await accept_latencies(probe, _IDLE_RATE, run.size(2, 0.1))
        # In `auto` mode a write needs no answer, so the load does not depend on the server's keeping up.
        wires = [await server.connect() for _ in range(run.size(100, 2))]
        chats = itertools.cycle([await Chat.create(wire, server.files, mode="auto") for wire in wires])

        async def write(chat: Chat, due: float) -> None:
            name = server.files.new_name()
            args = {"path": name, "content": content_of(name)}
            try:
                outcome = await chat.wire.call(
                    "tool.call", chat=chat.id, op=name, tool="write_file", args=args
                )
            except Refused as refusal:
                expect(refusal.code == "overloaded", f"a write was refused: {refusal}")
                refused.append(time.perf_counter() - due)
            else:
                expect(outcome["status"] == "ok", outcome["text"])
                server.files.accepted.add(name)
                taken.append(time.perf_counter() - due)

        run.say(f"offering {rate:.0f} writes a second")
        started = time.perf_counter()
        async with asyncio.TaskGroup() as tasks:
            async for due in ticks(rate, seconds):
                tasks.create_task(write(next(chats), due))
        elapsed = time.perf_counter() - started
        after = await accept_latencies(probe, _IDLE_RATE, run.size(2, 0.1))
    expect(refused, "nothing was refused, so the server was not past its capacity")
    return [
        Figure("Offered load: three times the top rate", rate, "a second"),
        Figure("Writes that landed", len(taken) / elapsed, "a second"),
        Figure("Time to land, p99", percentile(taken, 99) * 1000, "ms"),
        Figure("Time to `overloaded`, median", statistics.median(refused) * 1000, "ms"),
        Figure("Time to `overloaded`, p99", percentile(refused, 99) * 1000, "ms"),
        Figure("From the end of the load to the last answer", elapsed - seconds, "s"),
        Figure(
            "Idle latency after, against before",
            statistics.median(after) / statistics.median(before),
            "times",
        ),
    ]
