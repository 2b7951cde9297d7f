"""Three bad neighbours, each without a pause. A process apart, so that their work delays no measuring.

It prints a word for each thing that they get done.
"""

import asyncio
import itertools
import sys
from pathlib import Path

from websockets.exceptions import ConnectionClosed

from bench.run import expect
from bench.wire import Json, Wire

LARGE_BYTES = 4 * 1024 * 1024
_LINE_BYTES = 64
_CHANGED_EVERY_LINES = 100


def large_text(version: int) -> str:
    """Two versions differ in every hundredth line: 656 hunks."""
    return "".join(
        f"value_{n} = compute({n}, version={0 if n % _CHANGED_EVERY_LINES else version})".ljust(63) + "\n"
        for n in range(LARGE_BYTES // _LINE_BYTES)
    )


async def run_tool(wire: Wire, chat: str, op: str, tool: str, **args: object) -> Json:
    """Call a tool, accept what it asks for, and return its outcome."""
    approval = wire.approval_of(chat, op)
    outcome = await wire.start("tool.call", chat=chat, op=op, tool=tool, args=args)
    await wire.call("pending.resolve", chat=chat, id=await approval, action="accept")
    result: Json = await outcome
    return result


async def flood(wire: Wire, chat: str) -> None:
    """A new command each second, since only the start of one's output is streamed."""
    for number in itertools.count():
        outcome = await run_tool(wire, chat, f"flood-{number}", "run_shell", command="yes", timeout_seconds=1)
        expect(outcome["status"] == "timed_out" and outcome["truncated"], f"no flood: {outcome['text']}")
        print("flood")


async def stage_large(wire: Wire, chat: str) -> None:
    texts = [large_text(version) for version in range(2)]
    for number in itertools.count():
        text = texts[number % 2]
        outcome = await run_tool(wire, chat, f"large-{number}", "write_file", path="large.py", content=text)
        expect(outcome["status"] == "ok", f"no large write: {outcome['text']}")
        print("diff")


async def stall(announcement: Path, chats: list[str]) -> None:
    """Watch the inbox and the other two, and read nothing. Come back whenever the server drops it."""
    while True:
        wire = await Wire.to_stagedoor(announcement)
        await wire.call("inbox.watch")
        for chat in chats:
            await wire.call("chat.watch", chat=chat)
        wire.socket.transport.pause_reading()
        print("stall")
        try:
            while True:
                await asyncio.sleep(0.5)
                await wire.socket.pong()  # fails once the server has closed its end
        except ConnectionClosed:
            await wire.close()


async def main(announcement: Path) -> None:
    chats = []
    async with asyncio.TaskGroup() as tasks:
        print("ready")
        for neighbour in (flood, stage_large):
            wire = await Wire.to_stagedoor(announcement)
            chats.append((await wire.call("chat.create"))["chat"])
            await wire.call("chat.watch", chat=chats[-1])
            tasks.create_task(neighbour(wire, chats[-1]))
        await stall(announcement, chats)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
