"""A scripted model that answers at once: it asks to write the file that the prompt names, and then ends.

It speaks OpenAI's chat completions (Stagedoor, OpenCode) and responses (Codex).
"""

import asyncio
import itertools
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import json

from bench.files import content_of
from bench.wire import Json

_ORDER = re.compile(rb"Please write ([\w-]+\.py)")
_numbers = itertools.count()


def prompt_for(name: str) -> str:
    return f"Please write {name}"


def _completion(request: Json, path: Path, id: str) -> bytes:
    delta: Json = {"role": "assistant", "content": "Done."}
    tools = {tool["function"]["name"] for tool in request.get("tools", ())}
    asks = bool(tools) and request["messages"][-1]["role"] != "tool"
    if asks:
        tool, key = ("write_file", "path") if "write_file" in tools else ("write", "filePath")
        arguments = json.encode({key: str(path), "content": content_of(path.name)}).decode()
        call = {"index": 0, "id": id, "type": "function", "function": {"name": tool, "arguments": arguments}}
        delta = {"role": "assistant", "tool_calls": [call]}
    common = {"id": id, "object": "chat.completion.chunk", "created": 0, "model": request["model"]}
    last = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if asks else "stop"}
    usage = {"prompt_tokens": 900, "completion_tokens": 600, "total_tokens": 1500}
    chunks: list[Json] = [{"choices": [{"index": 0, "delta": delta}]}, {"choices": [last], "usage": usage}]
    return b"".join(b"data: %s\n\n" % json.encode(common | chunk) for chunk in chunks) + b"data: [DONE]\n\n"


def _response(request: Json, path: Path, id: str) -> bytes:
    item: Json
    if any(each.get("type") == "custom_tool_call_output" for each in request["input"]):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    else:
        added = "".join(f"+{line}\n" for line in content_of(path.name).splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
        item = {"type": "custom_tool_call", "call_id": id, "name": "apply_patch", "input": patch}
    usage = {"input_tokens": 900, "output_tokens": 600, "total_tokens": 1500}
    events: dict[str, Json] = {
        "response.created": {"response": {"id": id}},
        "response.output_item.done": {"output_index": 0, "item": item | {"id": id}},
        "response.completed": {"response": {"id": id, "usage": usage}},
    }
    return b"".join(
        b"event: %s\ndata: %s\n\n" % (kind.encode(), json.encode({"type": kind} | event))
        for kind, event in events.items()
    )


async def read_request(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: *(\d+)", head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


async def _converse(project: Path, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head, body = await read_request(reader)
            status, answer = b"404 Not Found", b""
            if order := _ORDER.search(body):
                script = _response if b"/responses " in head else _completion
                status = b"200 OK"
                answer = script(json.decode(body), project / order[1].decode(), f"call_{next(_numbers)}")
            headers = b"content-type: text/event-stream\r\ncontent-length: %d" % len(answer)
            writer.write(b"HTTP/1.1 %s\r\n%s\r\n\r\n%s" % (status, headers, answer))
    writer.close()


async def main(port: int, project: Path) -> None:
    server = await asyncio.start_server(partial(_converse, project), "127.0.0.1", port, backlog=1024)
    print("ready")
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), Path(sys.argv[2])))
