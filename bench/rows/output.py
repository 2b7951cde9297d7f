"""A command that prints 1 GB, with a client watching."""

import asyncio
import statistics
import time

from bench.load import Chat
from bench.run import Figure, Run, expect
from bench.server import Server, serve

_SAMPLE_SECONDS = 0.05


async def measure(run: Run) -> list[Figure]:
    size, repeats = run.size((10**9, 5), (10**7, 1))
    command = f"yes 'a line of output, as a build would print it' | head -c {size}"
    seconds, bare_seconds, memory, state = [], [], [], []
    async with serve(run) as server:
        chat = await Chat.create(await server.connect(), server.files, mode="auto")
        await _run(chat, "warm-up", "echo")
        for number in range(repeats):
            run.say(f"1 GB of output, {number + 1} of {repeats}")
            started = time.perf_counter()
            await (await asyncio.create_subprocess_shell(f"{command} | cat >/dev/null")).wait()
            bare_seconds.append(time.perf_counter() - started)

            samples, state_before = [server.process.memory_bytes()], server.state_bytes()
            sampling = asyncio.create_task(_sample_memory(server, samples))
            started = time.perf_counter()
            truncated = await _run(chat, f"flood-{number}", command)
            seconds.append(time.perf_counter() - started)
            sampling.cancel()
            expect(truncated, "the command printed too little")
            memory.append(max(*samples, server.process.memory_bytes()) - samples[0])
            state.append(server.state_bytes() - state_before)
    median = statistics.median(seconds)
    return [
        Figure("Time for 1 GB of output", median, "s"),
        Figure(
            "1 GB of output, against a pipe to /dev/null",
            median / statistics.median(bare_seconds),
            "times",
            reach=3,
        ),
        Figure("Memory that 1 GB of output adds", max(memory) / 1e6, "MB", reach=20),
        Figure("State that 1 GB of output adds", max(state) / 1e6, "MB", reach=10),
    ]


async def _run(chat: Chat, op: str, command: str) -> bool:
    outcome = await chat.wire.call(
        "tool.call", chat=chat.id, op=op, tool="run_shell", args={"command": command}
    )
    expect(outcome.get("exit_code") == 0, f"the command failed: {outcome['text'][-500:]}")
    return bool(outcome.get("truncated"))


async def _sample_memory(server: Server, samples: list[float]) -> None:
    while True:
        await asyncio.sleep(_SAMPLE_SECONDS)
        samples.append(server.process.memory_bytes())
