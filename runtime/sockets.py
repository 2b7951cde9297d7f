"""A websocket as its handler sees it."""

from contextlib import suppress
from typing import Protocol

import trio
from trio_websocket import ConnectionClosed, WebSocketConnection


class PeerGone(Exception):
    """The connection is closed or broken."""


class Socket(Protocol):
    async def receive(self) -> str | bytes: ...

    async def send(self, frame: bytes, *, binary: bool) -> None:
        """A cancellation may leave half a frame on the wire: give the socket up after one."""


class WebSocket:
    def __init__(self, connection: WebSocketConnection) -> None:
        self._connection = connection

    async def receive(self) -> str | bytes:
        try:
            return await self._connection.get_message()
        except ConnectionClosed as error:
            raise PeerGone from error

    async def send(self, frame: bytes, *, binary: bool) -> None:
        try:
            await self._connection.send_message(frame if binary else frame.decode())
        except ConnectionClosed as error:
            raise PeerGone from error

    async def keep_alive(self, seconds: float) -> None:
        """Return when the peer leaves a ping unanswered."""
        while True:
            await trio.sleep(seconds)
            with trio.move_on_after(seconds) as waiting, suppress(ConnectionClosed):
                await self._connection.ping()
            if waiting.cancelled_caught:
                return
