"""Opening one websocket."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

import trio
from trio_websocket import ConnectionRejected, WebSocketConnection, wrap_client_stream

from stagedoor.protocol.limits import KIB, MIB
from stagedoor.protocol.text import clean, shorten
from stagedoor.ui.client.address import Address
from stagedoor.ui.client.errors import ConnectionFailed

CONNECT_SECONDS = 15
MAX_FRAME_BYTES = 1024 * MIB
READ_BYTES = 64 * KIB


class Refused(ConnectionFailed):
    """Trying again will not help, unless the token has changed."""


class _HandshakeStream(trio.abc.Stream):
    """Raises when the peer hangs up during the handshake, where trio-websocket would wait for ever."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self.upgraded = False
        self._stream = stream

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        try:
            await self._stream.send_all(data)
        except trio.BrokenResourceError as error:
            self._check_upgraded(error)
            raise

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        try:
            data = await self._stream.receive_some(max_bytes)
        except trio.BrokenResourceError as error:
            self._check_upgraded(error)
            raise
        if not data:
            self._check_upgraded(None)
        return data

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await trio.aclose_forcefully(self._stream)

    def _check_upgraded(self, error: Exception | None) -> None:
        if not self.upgraded:
            raise OSError("it hung up before the handshake; does it want wss://?") from error


@asynccontextmanager
async def open_socket(
    address: Address, name: str, ssl_context: ssl.SSLContext | None
) -> AsyncIterator[WebSocketConnection]:
    """The body is cancelled if the socket's reader fails. Errors come bare or grouped: see `explain`."""
    deadline = trio.current_time() + CONNECT_SECONDS
    headers = [
        (b"Authorization", f"Bearer {address.token}".encode()),
        (b"Stagedoor-Client", "".join(c if " " <= c <= "~" else "?" for c in name).strip().encode()),
    ]
    with trio.fail_at(deadline):
        inner: trio.abc.Stream = await trio.open_tcp_stream(address.host, address.port)
    if address.secure:
        context = ssl_context or ssl.create_default_context()
        inner = trio.SSLStream(inner, context, server_hostname=address.host, https_compatible=True)
    async with _HandshakeStream(inner) as stream, trio.open_nursery() as nursery:
        with trio.fail_at(deadline):
            if isinstance(inner, trio.SSLStream):
                await inner.do_handshake()
            socket = await wrap_client_stream(
                nursery,
                cast(trio.SocketStream, stream),
                address.authority,
                address.resource,
                extra_headers=headers,
                message_queue_size=0,  # so that no frame is left unread when the socket closes
                max_message_size=MAX_FRAME_BYTES,
                receive_buffer_size=READ_BYTES,
            )
        stream.upgraded = True
        yield socket
        nursery.cancel_scope.cancel()


def explain(error: BaseException, address: Address) -> ConnectionFailed:
    """The one line that says why a connection failed or ended."""
    while True:
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        elif error.__cause__ and (
            isinstance(error, trio.BrokenResourceError) or isinstance(error.__cause__, BaseExceptionGroup)
        ):
            error = error.__cause__
        else:
            break
    if isinstance(error, ConnectionRejected):
        if error.status_code == 401:
            return Refused(f"{address.url} refused the token")
        body = (error.body or b"").decode(errors="replace").strip()
        detail = f": {shorten(clean(body), 200)}" if body and not body.startswith("<") else ""
        kind = Refused if error.status_code == 403 else ConnectionFailed
        return kind(f"{address.url} answered HTTP {error.status_code}{detail}")
    if isinstance(error, ssl.SSLCertVerificationError):
        return Refused(f"the certificate of {address.url} is not trusted: {error.verify_message}")
    if isinstance(error, trio.TooSlowError):
        cause = "no answer in time"
    elif isinstance(error, ConnectionRefusedError):
        cause = "nothing listens there"
    else:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return ConnectionFailed(f"cannot reach {address.url}: {cause}")
