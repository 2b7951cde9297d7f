"""A websocket as its handler sees it."""

import os
from contextlib import suppress
from typing import Protocol

import trio
from trio_websocket import ConnectionClosed, WebSocketConnection

_JOINED_BYTES = 32 * 1024
_CONTROL_FRAME = 0x08


class PeerGone(Exception):
    """The connection is closed or broken."""


class Socket(Protocol):
    async def receive(self) -> str | bytes: ...

    async def send(self, frame: bytes, *, binary: bool, more: bool = False) -> None:
        """With `more`, another frame follows at once, and this one may wait to travel with it.

        Raises `trio.TooSlowError` if the peer does not read. That, or a cancellation, may leave half a
        frame on the wire: give the socket up after one.
        """


class Line(trio.abc.Stream):
    """The stream under a websocket. It gives again what was already read, and joins small writes.

    Plain TCP goes straight to the system: the layers of a `SocketStream` cost more than the calls do.
    """

    def __init__(self, stream: trio.abc.Stream, already_read: bytes, send_seconds: float) -> None:
        self.more_follows = False
        self._stream = stream
        self._plain = stream.socket if isinstance(stream, trio.SocketStream) else None
        self._already_read = already_read
        self._send_seconds = send_seconds
        self._unsent = b""

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        if self._already_read:
            data, self._already_read = self._already_read, b""
            return data
        if self._plain and max_bytes and self._plain.fileno() >= 0:
            await trio.lowlevel.wait_readable(self._plain.fileno())
            try:
                return os.read(self._plain.fileno(), max_bytes)
            except BlockingIOError:
                pass
            except OSError as error:
                raise trio.BrokenResourceError from error
        return await self._stream.receive_some(max_bytes)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        """Not a checkpoint: trio-websocket's lock around each call is one."""
        control = data[0] & _CONTROL_FRAME  # nothing may follow a close
        data, self._unsent = self._unsent + data, b""
        if self.more_follows and not control and len(data) < _JOINED_BYTES:
            self._unsent = data
            return
        sent = 0
        if self._plain:
            with suppress(OSError):  # the stream waits, or says what is wrong
                sent = os.write(self._plain.fileno(), data)
        if sent < len(data):
            with trio.fail_after(self._send_seconds):
                await self._stream.send_all(memoryview(data)[sent:])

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

    async def send(self, frame: bytes, *, binary: bool, more: bool = False) -> None:
        self._line.more_follows = more
        try:
            await self._connection.send_message(frame if binary else frame.decode())
        except ConnectionClosed as error:
            raise PeerGone from error
        finally:
            self._line.more_follows = False

    async def keep_alive(self, seconds: float) -> None:
        """Return when the peer leaves a ping unanswered."""
        while True:
            await trio.sleep(seconds)
            with trio.move_on_after(seconds) as waiting, suppress(ConnectionClosed):
                await self._connection.ping()
            if waiting.cancelled_caught:
                return
