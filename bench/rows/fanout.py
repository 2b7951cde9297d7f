"""What one more watcher costs, at its worst: each event travels alone, in a frame of its own."""

import asyncio
import itertools

from bench.load import saturate
from bench.run import Figure, Run, expect
from bench.server import serve
from bench.wire import Json
from bench.yardstick import echo_cpu_us

_TITLE_CHARS = 500


async def measure(run: Run) -> list[Figure]:
    watchers, seconds = run.size((100, 5), (20, 0.3))
    numbers = itertools.count()
    arrivals: asyncio.Queue[Json] = asyncio.Queue()
    async with serve(run) as server:
        wire = await server.connect()
        chat = (await wire.call("chat.create"))["chat"]
        for _ in range(watchers):
            watcher = await server.connect()
            watcher.on_event = arrivals.put_nowait
            await watcher.call("chat.watch", chat=chat)

        async def rename() -> None:
            title = f"{next(numbers):0{_TITLE_CHARS}}"
            await wire.call("chat.rename", chat=chat, title=title)
            for _ in range(watchers):
                expect((await arrivals.get())["title"] == title, "a watcher got the wrong event")

        run.say(f"events to {watchers} watchers")
        each_us = (await saturate(server.process, [rename], seconds)).cpu_us / watchers
    return [
        Figure("Server CPU per event and watcher, at 100", each_us, "µs"),
        Figure("Cost of a watcher", each_us / await echo_cpu_us(run), "echoes", target=1),
    ]
