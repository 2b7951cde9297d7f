"""A scripted model at a real one's pace. It talks before each step: write a file, edit it, run a command."""

import asyncio
import itertools
import sys
from contextlib import suppress
from functools import partial

from msgspec import json

from bench.files import content_of
from bench.load import ticks
from bench.programs.model import read_request
from bench.wire import Json

PIECES_A_SECOND = 50
PIECE = "word "
STEPS = 4
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_UNFINISHED = "# unfinished\n"
_numbers = itertools.count()


def _next_call(messages: list[Json]) -> Json | None:
    """The last word of the turn's prompt is the file's name."""
    prompt = max(index for index, message in enumerate(messages) if message["role"] == "user")
    name = messages[prompt]["content"].split()[-1]
    calls: list[tuple[str, Json]] = [
        ("write_file", {"path": name, "content": _UNFINISHED + content_of(name)}),
        ("edit_file", {"path": name, "edits": [{"old_text": _UNFINISHED, "new_text": ""}]}),
        ("run_shell", {"command": f"grep -c total {name}"}),
    ]
    for tool, arguments in calls[sum(message["role"] == "tool" for message in messages[prompt:]) :]:
        function = {"name": tool, "arguments": json.encode(arguments).decode()}
        return {"index": 0, "id": f"call_{next(_numbers)}", "type": "function", "function": function}
    return None


def _chunk(data: bytes) -> bytes:
    event = b"data: %s\n\n" % data
    return b"%x\r\n%s\r\n" % (len(event), event)


def _delta(delta: Json, finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return _chunk(json.encode({"id": "scripted", "object": "chat.completion.chunk", "choices": [choice]}))


async def _converse(seconds: float, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    piece = _delta({"content": PIECE})
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            call = _next_call(json.decode((await read_request(reader))[1])["messages"])
            writer.write(_HEAD)
            async for _ in ticks(PIECES_A_SECOND, seconds):
                writer.write(piece)
            last = _delta({"tool_calls": [call]}, "tool_calls") if call else _delta({}, "stop")
            writer.write(last + _chunk(b"[DONE]") + b"0\r\n\r\n")
    writer.close()


async def main(port: int, seconds_a_step: float) -> None:
    server = await asyncio.start_server(partial(_converse, seconds_a_step), "127.0.0.1", port, backlog=1024)
    print("ready")
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), float(sys.argv[2])))
