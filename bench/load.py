"""Staged writes as a load: as fast as the server takes them, or at a fixed rate."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from bench.files import Files, content_of
from bench.process import Process
from bench.run import expect
from bench.server import Server
from bench.wire import Wire

Step = Callable[[], Awaitable[object]]
_STAGED_AHEAD = 3


class Chat:
    """A supervised chat, driven and watched over one connection."""

    def __init__(self, wire: Wire, id: str, files: Files) -> None:
        self.wire = wire
        self.id = id
        self._files = files
        self._staged: deque[tuple[str, asyncio.Future[str], asyncio.Future[Any]]] = deque()

    @classmethod
    async def create(cls, wire: Wire, files: Files, **options: str) -> Self:
        id = (await wire.call("chat.create", **options))["chat"]
        await wire.call("chat.watch", chat=id)
        return cls(wire, id, files)

    async def stage(self) -> None:
        """Ask to write a new file, and return once that waits for an answer."""
        name = self._files.new_name()
        approval = self.wire.approval_of(self.id, name)
        args = {"path": name, "content": content_of(name)}
        outcome = await self.wire.start("tool.call", chat=self.id, op=name, tool="write_file", args=args)
        self._staged.append((name, approval, outcome))
        await approval

    async def accept(self) -> None:
        """Accept the oldest write, and return once its caller has the outcome."""
        name, approval, outcome = self._staged.popleft()
        self._files.accepted.add(name)
        answer = await self.wire.call("pending.resolve", chat=self.id, id=await approval, action="accept")
        expect(answer["result"] == "applied" and (await outcome)["status"] == "ok", f"{name} was not applied")

    async def write(self) -> None:
        await self.stage()
        await self.accept()


async def open_chats(server: Server, connections: int, chats_each: int = 1) -> list[list[Chat]]:
    async def on_one_connection() -> list[Chat]:
        wire = await server.connect()
        return [await Chat.create(wire, server.files) for _ in range(chats_each)]

    return await asyncio.gather(*(on_one_connection() for _ in range(connections)))


def in_rotation(chats: Sequence[Chat]) -> Step:
    rotation = itertools.cycle(chats)
    return lambda: next(rotation).write()


@dataclass(frozen=True)
class Throughput:
    count: int
    seconds: float
    cpu_seconds: float
    own_cpu_seconds: float

    @property
    def rate(self) -> float:
        return self.count / self.seconds

    @property
    def cpu_us(self) -> float:
        """The server's, for one step."""
        return self.cpu_seconds / self.count * 1e6


async def saturate(process: Process, steps: Iterable[Step], seconds: float) -> Throughput:
    """Repeat each of the steps, side by side: a fifth of `seconds` to warm up, then `seconds` measured."""
    steps = list(steps)

    async def repeat(step: Step, deadline: float) -> int:
        count = 0
        while time.perf_counter() < deadline:
            await step()
            count += 1
        return count

    async def measure(seconds: float) -> Throughput:
        cpu, own_cpu, start = process.cpu_seconds(), time.process_time(), time.perf_counter()
        counts = await asyncio.gather(*(repeat(step, start + seconds) for step in steps))
        elapsed = time.perf_counter() - start
        return Throughput(sum(counts), elapsed, process.cpu_seconds() - cpu, time.process_time() - own_cpu)

    await measure(seconds / 5)
    return await measure(seconds)


async def ticks(rate: float, seconds: float) -> AsyncIterator[float]:
    """The times at which to send. One that is already past comes at once, and none is left out."""
    start = time.perf_counter()
    for number in range(round(rate * seconds)):
        due = start + number / rate
        await asyncio.sleep(max(due - time.perf_counter(), 0))
        yield due


async def accept_latencies(chats: Sequence[Chat], rate: float, seconds: float) -> list[float]:
    """Milliseconds from when each accept was due until its outcome, at `rate` whole writes a second.

    Writes are staged ahead, and stages and accepts alternate evenly, whether or not the server keeps up.
    """
    latencies: list[float] = []

    async def accept(chat: Chat, due: float) -> None:
        await chat.accept()
        latencies.append((time.perf_counter() - due) * 1000)

    for _ in range(_STAGED_AHEAD):
        await asyncio.gather(*(chat.stage() for chat in chats))
    turns = ((chat, staging) for chat in itertools.cycle(chats) for staging in (True, False))
    async with asyncio.TaskGroup() as tasks:
        async for due in ticks(2 * rate, seconds):
            chat, staging = next(turns)
            tasks.create_task(chat.stage() if staging else accept(chat, due))
    for _ in range(_STAGED_AHEAD):
        await asyncio.gather(*(chat.accept() for chat in chats))
    return latencies
