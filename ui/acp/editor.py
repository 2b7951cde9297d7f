"""The editor, at the other end of stdin and stdout: JSON-RPC, one message a line."""

import itertools
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
import trio

from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.limits import MIB
from stagedoor.protocol.text import clean_json
from stagedoor.ui.client import ClientError
from stagedoor.ui.tasks import open_nursery

MAX_LINE_BYTES = 128 * MIB
_INTERNAL = -32603
_NOT_FOUND = -32002
_CANCEL_REQUEST = "$/cancel_request"

Json = dict[str, Any]
RequestId = int | str


class _Message(msgspec.Struct):
    id: RequestId | None = None
    method: str | None = None
    params: Any = None
    result: Any = None


class Call:
    """A request or a notification of the editor's."""

    def __init__(self, editor: "Editor", id: RequestId | None, method: str, params: Any) -> None:
        self.id = id
        self.method = method
        self.params = {} if params is None else params
        self._editor = editor

    async def reply(self, result: Json) -> None:
        if self.id is not None:
            await self._editor.send({"id": self.id, "result": result})


class Editor:
    def __init__(self) -> None:
        # One task writes, so that a cancelled sender never leaves half a line.
        self._outbox, self._unwritten = trio.open_memory_channel[bytes](0)
        self._ids = itertools.count(1)
        self._asked: dict[RequestId | None, trio.MemorySendChannel[Any]] = {}

    async def serve(self, handle: Callable[[Call], Awaitable[None]]) -> None:
        """Until either stream closes. Calls start in the order of their lines, and then run side by side."""
        async with (
            trio.lowlevel.FdStream(os.dup(0)) as stdin,
            trio.lowlevel.FdStream(os.dup(1)) as stdout,
            open_nursery() as self._nursery,
        ):
            self._nursery.start_soon(self._write_all, stdout)
            async for line in _lines(stdin):
                try:
                    message = _parse(line)
                except RpcError as error:
                    await self._refuse(None, error)
                    continue
                if message.method is not None:
                    call = Call(self, message.id, message.method, message.params)
                    await self._nursery.start(self._handle, handle, call)
                elif asker := self._asked.pop(message.id, None):
                    asker.send_nowait(message.result)
            self._nursery.cancel_scope.cancel()

    async def send(self, message: Json) -> None:
        await self._outbox.send(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")

    async def ask(self, method: str, params: Json) -> Any:
        """The result, or None if the editor answers with an error. Cancelling takes the question back."""
        id = next(self._ids)
        self._asked[id], answers = trio.open_memory_channel[Any](1)
        try:
            await self.send({"id": id, "method": method, "params": params})
        except trio.Cancelled:
            del self._asked[id]
            raise
        try:
            return await answers.receive()
        finally:
            if self._asked.pop(id, None):
                with suppress(RuntimeError):  # the editor has gone
                    self._nursery.start_soon(
                        self.send, {"method": _CANCEL_REQUEST, "params": {"requestId": id}}
                    )

    async def _handle(
        self, handle: Callable[[Call], Awaitable[None]], call: Call, task_status: trio.TaskStatus[None]
    ) -> None:
        task_status.started()
        try:
            await handle(call)
        except (RpcError, ClientError) as error:
            if call.id is not None:
                await self._refuse(call.id, error)

    async def _refuse(self, id: RequestId | None, error: RpcError | ClientError) -> None:
        code = error.code if isinstance(error, RpcError) else "no_connection"
        number = error.number if isinstance(error, RpcError) else _INTERNAL
        if number == -32000:  # which in ACP means "sign in first"
            number = _NOT_FOUND if code.startswith("unknown_") else _INTERNAL
        await self.send({"id": id, "error": {"code": number, "message": str(error), "data": {"code": code}}})

    async def _write_all(self, stdout: trio.abc.SendStream) -> None:
        with suppress(trio.BrokenResourceError):
            async for line in self._unwritten:
                await stdout.send_all(line)
        self._nursery.cancel_scope.cancel()


async def _lines(stdin: trio.abc.ReceiveStream) -> AsyncIterator[bytes]:
    """A line that is too long is cut just past the limit."""
    line = bytearray()
    async for data in stdin:
        for piece in bytes(data).splitlines(keepends=True):
            line += piece[: MAX_LINE_BYTES + 1 - len(line)]
            if piece.endswith(b"\n"):
                if line.strip():
                    yield bytes(line)
                line.clear()


def _parse(line: bytes) -> _Message:
    if len(line) > MAX_LINE_BYTES:
        raise RpcError("invalid_request", f"a message may have {MAX_LINE_BYTES:,} bytes")
    try:
        text = clean_json(line)  # JavaScript cuts strings in the middle of a pair
    except (ValueError, RecursionError) as error:
        raise RpcError("parse_error", f"the line is not JSON: {error}") from None
    try:
        return msgspec.json.decode(text, type=_Message)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RpcError("invalid_request", f"the line is not a JSON-RPC message: {error}") from None
