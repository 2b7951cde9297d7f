"""JSON-RPC on one websocket, for as long as it lasts."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
import trio
from msgspec import Raw, Struct, msgpack
from trio_websocket import ConnectionClosed, WebSocketConnection

from stagedoor.protocol.commands.base import Command, result_type
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.text import clean
from stagedoor.ui.client.errors import ClientError

R = TypeVar("R")


class LinkLost(Exception):
    def __init__(self, *, sent: bool) -> None:
        super().__init__("the connection closed")
        self.sent = sent


class _Error(Struct):
    message: str
    data: Any = None


class _Frame(Struct):
    id: int | str | None = None
    result: Raw = Raw()
    error: _Error | None = None
    method: str | None = None
    params: Raw = Raw()


@dataclass
class _Call:
    frame: bytes
    sent: bool = False
    reply: _Frame | None = None
    settled: trio.Event = field(default_factory=trio.Event)


class Link:
    def __init__(self, socket: WebSocketConnection, notify: Callable[[str, Raw], None]) -> None:
        self.limits = Limits()
        self.closed = trio.Event()
        self._socket = socket
        self._notify = notify
        self._ids = itertools.count(1)
        self._calls: dict[int | str | None, _Call] = {}
        # It holds only the ids of calls, whose callers wait.
        self._enqueue, self._unsent = trio.open_memory_channel[int](math.inf)

    async def run(self) -> None:
        """Serve until the connection ends. A call that has no reply by then raises `LinkLost`."""
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write)
                await self._read()
                nursery.cancel_scope.cancel()
        finally:
            self.closed.set()
            for call in self._calls.values():
                call.settled.set()

    async def keep_alive(self) -> None:
        """Raises `TooSlowError` once the server has stopped answering."""
        with suppress(ConnectionClosed):
            while True:
                await trio.sleep(self.limits.keepalive_seconds)
                with trio.fail_after(self.limits.keepalive_seconds):
                    await self._socket.ping()

    async def call(self, command: Command[R]) -> R:
        """If cancelled before the frame's turn comes, nothing is sent."""
        await trio.lowlevel.checkpoint_if_cancelled()
        if self.closed.is_set():
            raise LinkLost(sent=False)
        number, call = self.post(command)
        try:
            await call.settled.wait()
        finally:
            self._calls.pop(number, None)
        if call.reply is None:
            raise LinkLost(sent=call.sent)
        if refusal := call.reply.error:
            code = refusal.data.get("code") if isinstance(refusal.data, dict) else None
            raise RpcError(str(code or "internal"), refusal.message)
        try:
            return msgpack.decode(call.reply.result, type=result_type(type(command)))
        except msgspec.DecodeError as error:
            raise ClientError(f"cannot read the result of {command.method}: {error}") from error

    def post(self, command: Command[Any]) -> tuple[int, _Call]:
        """Queue a call, without waiting for its reply."""
        number = next(self._ids)
        frame = _encode({"jsonrpc": "2.0", "id": number, "method": command.method, "params": command})
        # The server would hang up on it, and a repeat would fare no better.
        if len(frame) > self.limits.frame_bytes:
            over = f"{len(frame)} bytes, over the server's frame_bytes of {self.limits.frame_bytes}"
            raise RpcError("too_large", f"this {command.method} is {over}")
        call = self._calls[number] = _Call(frame)
        self._enqueue.send_nowait(number)
        return number, call

    async def aclose(self) -> None:
        """Say goodbye. The link ends once that is sent, so nobody is left to read the server's reply."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._socket.aclose)
            await self.closed.wait()
            nursery.cancel_scope.cancel()

    async def _write(self) -> None:
        """The only sender, since a send that a caller cancelled would leave half a frame on the wire."""
        with suppress(ConnectionClosed):
            async for number in self._unsent:
                if (call := self._calls.get(number)) and not self._socket.closed:
                    frame, call.frame, call.sent = call.frame, b"", True
                    await self._socket.send_message(frame)

    async def _read(self) -> None:
        with suppress(ConnectionClosed):
            while True:
                data = await self._socket.get_message()
                if isinstance(data, str):  # sent before the server knew our encoding
                    data = msgpack.encode(msgspec.json.decode(data))
                frame = msgpack.decode(data, type=_Frame)
                if frame.method is not None:
                    self._notify(frame.method, frame.params)
                elif call := self._calls.pop(frame.id, None):
                    call.reply = frame
                    call.settled.set()


def _encode(message: dict[str, Any]) -> bytes:
    try:
        try:
            return msgpack.encode(message)
        except UnicodeEncodeError:
            return msgpack.encode(_cleaned(msgspec.to_builtins(message, builtin_types=[bytes])))
    except (OverflowError, RecursionError, TypeError) as error:
        raise RpcError("invalid_params", f"cannot encode the params: {error}") from error


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return clean(value) if isinstance(value, str) else value
