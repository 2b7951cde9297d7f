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
    command = f"head -c {size} /dev/zero"
    seconds, bare_seconds, memory, state = [], [], [], []
    async with serve(run) as server:
        chat = await Chat.create(await server.connect(), server.files, mode="auto")
        _, samples = await _run(server, chat, "silent", f"sleep {run.size(1, 0.2)}")
        silent_bytes = statistics.median(samples) - server.process.memory_bytes()
        for number in range(repeats):
            run.say(f"1 GB of output, {number + 1} of {repeats}")
            started = time.perf_counter()
            await (await asyncio.create_subprocess_shell(f"{command} | cat >/dev/null")).wait()
            bare_seconds.append(time.perf_counter() - started)

            memory_before, state_before = server.process.memory_bytes(), server.state_bytes()
            started = time.perf_counter()
            truncated, samples = await _run(server, chat, f"flood-{number}", command)
            seconds.append(time.perf_counter() - started)
            expect(truncated, "the command printed too little")
            memory.append(max(samples, default=memory_before) - memory_before - silent_bytes)
            state.append(server.state_bytes() - state_before)
    median, bare_median = statistics.median(seconds), statistics.median(bare_seconds)
    return [
        Figure("Time for 1 GB of output", median, "s"),
        Figure("1 GB of output, against a pipe to /dev/null", median / bare_median, "times", target=3),
        Figure("Memory of a silent command's processes", silent_bytes / 1e6, "MB"),
        Figure("Memory that 1 GB of output adds", max(memory) / 1e6, "MB", target=20),
        Figure("State that 1 GB of output adds", max(state) / 1e6, "MB", target=10),
    ]


async def _run(server: Server, chat: Chat, op: str, command: str) -> tuple[bool, list[float]]:
    """Whether its output was cut, and samples of the memory meanwhile."""
    args = {"command": command}
    answer = await chat.wire.start("tool.call", chat=chat.id, op=op, tool="run_shell", args=args)
    samples = []
    while not (await asyncio.wait([answer], timeout=_SAMPLE_SECONDS))[0]:
        samples.append(server.process.memory_bytes())
    outcome = answer.result()
    expect(outcome.get("exit_code") == 0, f"the command failed: {outcome['text'][-500:]}")
    return bool(outcome.get("truncated")), samples
