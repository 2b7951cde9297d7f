"""One port for websockets and plain HTTP. Whatever a peer sends ends, at worst, its own connection."""

import errno
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any, Protocol

import h11
import trio
import wsproto
from trio_websocket import WebSocketConnection, wrap_server_stream
from wsproto.utilities import RemoteProtocolError

from stagedoor.runtime.http import Request, Response
from stagedoor.runtime.sockets import Line, Socket, WebSocket

log = logging.getLogger(__name__)

_READ_BYTES = 64 * 1024
_MAX_HEAD_BYTES = 32 * 1024
_MAX_BODY_BYTES = 32 * 1024 * 1024
_CLOSE_SECONDS = 1
_MAX_HANDSHAKES = 512
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)
_ABSOLUTE_TARGET = re.compile(r"https?://([^/]*)(.*)", re.IGNORECASE)
_CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


@dataclass(frozen=True, slots=True)
class Upgrade:
    handler: Callable[[Socket], Awaitable[None]]
    subprotocol: str | None = None


class Site(Protocol):
    def admit(self, request: Request) -> Response | Upgrade | None:
        """Judge a request by its head: refuse it, upgrade it, or (None) have its body read."""

    async def respond(self, request: Request) -> Response: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class ListenerLimits:
    connections: int
    frame_bytes: int
    handshake_seconds: float
    send_seconds: float
    keepalive_seconds: float


class Listener:
    def __init__(self, site: Site, limits: ListenerLimits) -> None:
        self._site = site
        self._limits = limits
        self._admitted = 0
        self._handshakes: dict[trio.CancelScope, None] = {}

    async def serve(self, listeners: Sequence[trio.abc.Listener[Any]]) -> None:
        """Accept until cancelled. The listeners stay open, for the next life of their owner."""
        async with trio.open_nursery() as nursery:
            for listener in listeners:
                nursery.start_soon(self._accept, listener, nursery)

    async def _accept(self, listener: trio.abc.Listener[Any], nursery: trio.Nursery) -> None:
        while True:
            try:
                nursery.start_soon(self._guard, await listener.accept())
            except OSError as error:
                if error.errno not in _EXHAUSTED:
                    raise
                log.warning("cannot accept connections: %s", error.strerror)
                await trio.sleep(1)

    async def _guard(self, stream: trio.abc.Stream) -> None:
        try:
            await self.converse(stream)
        except Exception as error:
            log.debug("connection failed", exc_info=error)
        finally:
            await trio.aclose_forcefully(stream)

    async def converse(self, stream: trio.abc.Stream) -> None:
        """Answer one request, or serve the websocket that it opens."""
        http = h11.Connection(h11.SERVER, max_incomplete_event_size=_MAX_HEAD_BYTES)
        received = bytearray()
        try:
            request = await self._read_head(stream, http, received)
            if request is None:
                return
            if self._admitted >= self._limits.connections:
                return await self._send(stream, Response(503, b"overloaded: too many connections\n"))
            verdict = self._site.admit(request) or await self._answer(stream, http, request)
        except h11.RemoteProtocolError as error:
            return await self._send(stream, Response(error.error_status_hint, b"Malformed HTTP request\n"))
        if isinstance(verdict, Response):
            return await self._send(stream, verdict, head_only=request.method == "HEAD")
        if not _is_handshake(received):
            return await self._send(stream, Response(400, b"Malformed websocket handshake\n"))
        self._admitted += 1
        try:
            await self._upgrade(Line(stream, bytes(received), self._limits.send_seconds), verdict)
        finally:
            self._admitted -= 1

    async def _read_head(
        self, stream: trio.abc.Stream, http: h11.Connection, received: bytearray
    ) -> Request | None:
        # Silent peers make way for new ones, so that they cannot lock anyone out.
        if len(self._handshakes) >= _MAX_HANDSHAKES:
            oldest = next(iter(self._handshakes))
            del self._handshakes[oldest]
            oldest.cancel()
        with trio.move_on_after(self._limits.handshake_seconds) as scope:
            self._handshakes[scope] = None
            try:
                while (event := http.next_event()) is h11.NEED_DATA:
                    data = await stream.receive_some(_READ_BYTES)
                    received += data
                    http.receive_data(bytes(data))
            finally:
                self._handshakes.pop(scope, None)
            if isinstance(event, h11.Request):
                return _request(event)
        return None

    async def _answer(self, stream: trio.abc.Stream, http: h11.Connection, request: Request) -> Response:
        body = bytearray()
        max_bytes = _MAX_BODY_BYTES if request.method == "POST" else 0
        too_large = Response(413, f"The body is over {max_bytes} bytes\n".encode())
        if int(request.headers.get("content-length", 0)) > max_bytes:
            return too_large
        with trio.fail_after(self._limits.send_seconds):
            if http.they_are_waiting_for_100_continue:
                await stream.send_all(_CONTINUE)
            while not isinstance(event := http.next_event(), h11.EndOfMessage):
                if isinstance(event, h11.Data):
                    body += event.data
                    if len(body) > max_bytes:
                        return too_large
                else:
                    http.receive_data(bytes(await stream.receive_some(_READ_BYTES)))
        try:
            return await self._site.respond(replace(request, body=bytes(body)))
        except Exception:
            log.exception("a page failed", extra={"path": request.path})
            return Response(500, b"The server failed; its log has the cause\n")

    async def _send(self, stream: trio.abc.Stream, response: Response, *, head_only: bool = False) -> None:
        headers = {
            "Content-Type": response.content_type,
            "Content-Length": str(len(response.body)),
            "Connection": "Upgrade, close" if "Upgrade" in response.headers else "close",
            "X-Content-Type-Options": "nosniff",
            **response.headers,
        }
        reason = HTTPStatus(response.status).phrase
        event = h11.Response(status_code=response.status, headers=list(headers.items()), reason=reason)
        head = h11.Connection(h11.SERVER).send(event)
        with trio.move_on_after(self._limits.send_seconds):
            await stream.send_all(head if head_only else head + response.body)
        # Closing with unread input resets the connection, and the peer may then lose the response.
        with trio.move_on_after(_CLOSE_SECONDS):
            if isinstance(stream, trio.abc.HalfCloseableStream):
                await stream.send_eof()
                while await stream.receive_some(_READ_BYTES):
                    pass
            await stream.aclose()

    async def _upgrade(self, line: Line, upgrade: Upgrade) -> None:
        limits = self._limits
        try:
            async with trio.open_nursery() as nursery:
                with trio.fail_after(limits.handshake_seconds):
                    request = await wrap_server_stream(
                        nursery, line, max_message_size=limits.frame_bytes, receive_buffer_size=_READ_BYTES
                    )
                    connection = await request.accept(subprotocol=upgrade.subprotocol)
                socket = WebSocket(connection, line)

                async def end_when_silent() -> None:
                    await socket.keep_alive(limits.keepalive_seconds)
                    nursery.cancel_scope.cancel()

                nursery.start_soon(end_when_silent)
                await upgrade.handler(socket)
                await _close(connection, 1001)
                nursery.cancel_scope.cancel()
        except* MemoryError:
            log.warning("hung up on a client: there was no memory for its frame")
            await _close(connection, 1009, "The server has no memory for a frame this large")


def _request(head: h11.Request) -> Request:
    headers: dict[str, str] = {}
    for raw_name, raw_value in head.headers:
        name, value = raw_name.decode(), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    path = head.target.decode().partition("?")[0]
    if absolute := _ABSOLUTE_TARGET.fullmatch(path):  # its host stands in for `Host` (RFC 9112, 3.2.2)
        headers["host"], path = absolute[1], absolute[2] or "/"
    return Request(head.method.decode(), path, headers)


def _is_handshake(received: bytearray) -> bool:
    """trio-websocket would hang up on a wrong one, with no answer."""
    try:
        wsproto.WSConnection(wsproto.ConnectionType.SERVER).receive_data(bytes(received))
    except (RemoteProtocolError, UnicodeError):
        return False
    return True


async def _close(connection: WebSocketConnection, code: int, reason: str | None = None) -> None:
    with trio.move_on_after(_CLOSE_SECONDS), suppress(trio.ClosedResourceError):
        await connection.aclose(code, reason)
