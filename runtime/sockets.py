"""A websocket as its handler sees it."""

import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import trio
from trio_websocket import ConnectionClosed, WebSocketConnection

from stagedoor.runtime.offload import give_way

_BULK_READ_BYTES = 16 * 1024  # all that one read of TLS gives
_BULK_TURN_BYTES = 64 * 1024
_WHOLE_TEXT, _WHOLE_BINARY = 0x81, 0x82


class PeerGone(Exception):
    """The connection is closed or broken."""


class Frame(NamedTuple):
    data: bytes  # UTF-8, unless it is binary
    binary: bool


class Socket(Protocol):
    async def receive(self) -> str | bytes: ...

    async def send(self, frames: Sequence[Frame]) -> None:
        """Send them in one go. It is a checkpoint only if it must wait.

        Raises `trio.TooSlowError` if the peer does not read. That, or a cancellation, may leave half a
        frame on the wire: give the socket up after one.
        """


class Line(trio.abc.Stream):
    """The stream under a websocket. It gives again what was already read, and takes several senders.

    Plain TCP is written straight to the system: the layers of a `SocketStream` cost more than the call.
    """

    def __init__(self, stream: trio.abc.Stream, already_read: bytes, send_seconds: float) -> None:
        self._stream = stream
        self._plain = stream.socket if isinstance(stream, trio.SocketStream) else None
        self._already_read = already_read
        self._send_seconds = send_seconds
        self._sending = trio.StrictFIFOLock()
        self._cut = False  # a send stopped half way, so that nothing may follow
        self._bulk_bytes = 0
        self.received_bytes = 0

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        if self._already_read:
            data, self._already_read = self._already_read, b""
            return data
        if self._bulk_bytes >= _BULK_TURN_BYTES:
            self._bulk_bytes = 0
            await give_way()
        received = await self._stream.receive_some(max_bytes)
        self._bulk_bytes = self._bulk_bytes + len(received) if len(received) >= _BULK_READ_BYTES else 0
        self.received_bytes += len(received)
        return received

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        """Each call's data stays together, in the order of the calls. A checkpoint only if it must wait."""
        sent = 0
        if self._plain and not self._cut and not self._sending.locked():
            with suppress(OSError):  # the stream waits, or says what is wrong
                sent = os.write(self._plain.fileno(), data)
        if sent == len(data):
            return
        begun = sent > 0
        try:
            async with self._sending:
                if self._cut:
                    raise trio.BrokenResourceError
                begun = True
                with trio.fail_after(self._send_seconds):
                    await self._stream.send_all(memoryview(data)[sent:])
        except BaseException:
            self._cut |= begun
            raise

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


class WebSocket:
    def __init__(self, connection: WebSocketConnection, line: Line) -> None:
        self._connection = connection
        self._line = line

    async def receive(self) -> str | bytes:
        try:
            return await self._connection.get_message()
        except ConnectionClosed as error:
            raise PeerGone from error

    async def send(self, frames: Sequence[Frame]) -> None:
        """Not through trio-websocket, which would decode and encode each text, and wait a turn for each."""
        if self._connection.closed:
            raise PeerGone
        parts: list[bytes] = []
        for data, binary in frames:
            parts += _head(_WHOLE_BINARY if binary else _WHOLE_TEXT, len(data)), data
        try:
            await self._line.send_all(b"".join(parts))
        except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
            raise PeerGone from error

    async def keep_alive(self, seconds: float) -> None:
        """Return when the peer meets a ping with silence. Its pong may be behind a long upload."""
        while True:
            await trio.sleep(seconds)
            heard = self._line.received_bytes
            with trio.move_on_after(seconds) as waiting, suppress(ConnectionClosed):
                await self._connection.ping()
            if waiting.cancelled_caught and self._line.received_bytes == heard:
                return


def _head(kind: int, size: int) -> bytes:
    """A server's frame is this and its data (RFC 6455, 5.2)."""
    if size < 126:
        return struct.pack("!BB", kind, size)
    if size < 2**16:
        return struct.pack("!BBH", kind, 126, size)
    return struct.pack("!BBQ", kind, 127, size)
