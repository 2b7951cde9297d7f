"""Streamed POSTs over kept-alive connections.

Direct connections use h11 on trio, which costs a fraction of a general client's CPU and needs no queue:
each running turn has its own connection. Proxies are left to httpx2.
"""

import ipaddress
import ssl
from collections import deque
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Protocol
from urllib.parse import quote, urlsplit

import h11
import trio

from stagedoor.actors.agent.models.spliced import SplicedJson

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 30
MAX_IDLE_CONNECTIONS = 512
MAX_IDLE_SECONDS = 60
READ_BYTES = 256 * 1024


class NetworkError(Exception):
    """`lasting` says that trying again will not help."""

    def __init__(self, error: BaseException) -> None:
        causes = [error]
        while len(causes) < 10 and (cause := _cause(causes[-1])):
            causes.append(cause)
        self.lasting = any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes)
        super().__init__(next((text for cause in reversed(causes) if (text := str(cause))), "no answer"))


def _cause(error: BaseException) -> BaseException | None:
    return error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__


class Receiver(Protocol):
    def sent(self) -> None:
        """A piece of a large request went out."""

    def head(self, status: int, headers: Mapping[str, str]) -> None: ...

    def data(self, data: bytes) -> None: ...


class Transport(Protocol):
    async def post(self, body: SplicedJson, receiver: Receiver) -> None:
        """Return at the response's end. A cancel closes the connection, which stops the model."""

    async def aclose(self) -> None: ...


class Network:
    """All connections to model servers, and their one TLS context."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._transports: list[Transport] = []
        self._tls: ssl.SSLContext | None = None
        self._tls_builder = trio.CapacityLimiter(1)

    def transport(self, url: str, headers: Mapping[str, str]) -> Transport:
        """Raises `ValueError` for a URL that cannot be used."""
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must start with http:// or https:// and name a host")
        if "@" in parts.netloc:
            raise ValueError("it must not hold credentials; use api_key_env")
        proxy = proxy_for(url, self._environ)
        transport = _Proxied(self, url, headers, proxy) if proxy else _Direct(self, url, headers)
        self._transports.append(transport)
        return transport

    async def tls(self) -> ssl.SSLContext:
        return self._tls or await trio.to_thread.run_sync(self._build_tls, limiter=self._tls_builder)

    async def aclose(self) -> None:
        for transport in self._transports:
            await transport.aclose()

    def _build_tls(self) -> ssl.SSLContext:
        import httpx2

        self._tls = self._tls or httpx2.create_ssl_context()
        return self._tls


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """By HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. Loopback is always reached directly."""

    def variable(name: str) -> str:
        return environ.get(f"{name}_proxy") or environ.get(f"{name.upper()}_PROXY") or ""

    parts = urlsplit(url)
    host = parts.hostname or ""
    proxy = variable(parts.scheme) or variable("all")
    exceptions = ["localhost", "127.0.0.0/8", "::1", *variable("no").lower().replace(",", " ").split()]
    if not proxy or any(_covers(each, host, parts.port) for each in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(exception: str, host: str, port: int | None) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(exception, strict=False)
    except ValueError:
        domain = exception.lstrip("*.").removesuffix(f":{port}")
        return exception == "*" or f".{host}".endswith(f".{domain}")


class _Connection:
    def __init__(self, stream: trio.abc.Stream, socket: trio.SocketStream) -> None:
        self.stream = stream
        self.close = socket.socket.close
        self.http = h11.Connection(h11.CLIENT)
        self.idle_since = 0.0
        self.answered = False


class _Direct:
    def __init__(self, network: Network, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self._network = network
        self._secure = parts.scheme == "https"
        self._host = parts.hostname or ""
        self._port = parts.port or (443 if self._secure else 80)
        self._target = quote(parts.path + (f"?{parts.query}" if parts.query else ""), safe="/?&=%:@+,;")
        self._headers = [("host", parts.netloc.encode("idna").decode()), *headers.items()]
        self._idle: deque[_Connection] = deque()

    async def post(self, body: SplicedJson, receiver: Receiver) -> None:
        while self._idle and trio.current_time() - self._idle[0].idle_since > MAX_IDLE_SECONDS:
            self._idle.popleft().close()
        if self._idle:
            kept = self._idle.pop()
            try:
                return await self._exchange(kept, body, receiver)
            except NetworkError:
                if kept.answered:  # otherwise the server had closed it while it was idle
                    raise
        await self._exchange(await self._connect(), body, receiver)

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _connect(self) -> _Connection:
        try:
            tls = await self._network.tls() if self._secure else None
            with trio.fail_after(CONNECT_SECONDS):
                socket = await trio.open_tcp_stream(self._host, self._port)
        except (OSError, trio.TooSlowError) as error:
            raise NetworkError(error) from None
        if tls is None:
            return _Connection(socket, socket)
        stream = trio.SSLStream(socket, tls, server_hostname=self._host, https_compatible=True)
        return _Connection(stream, socket)

    async def _exchange(self, connection: _Connection, body: SplicedJson, receiver: Receiver) -> None:
        http = connection.http
        connection.answered = False
        try:
            await self._send(connection, body, receiver)
            await _receive(connection, receiver)
        except (trio.BrokenResourceError, h11.RemoteProtocolError) as error:
            raise NetworkError(error) from None
        finally:
            reusable = http.our_state is http.their_state is h11.DONE and http.trailing_data == (b"", False)
            if reusable and len(self._idle) < MAX_IDLE_CONNECTIONS:
                http.start_next_cycle()
                connection.idle_since = trio.current_time()
                self._idle.append(connection)
            else:
                connection.close()

    async def _send(self, connection: _Connection, body: SplicedJson, receiver: Receiver) -> None:
        http = connection.http
        headers = [*self._headers, ("content-length", str(body.size))]
        unsent = http.send(h11.Request(method="POST", target=self._target, headers=headers))
        for piece in body.pieces():
            try:
                await connection.stream.send_all(unsent + http.send(h11.Data(piece)))
            except trio.BrokenResourceError:
                if unsent:
                    raise
                return  # a server may refuse a large request before it has read it all
            unsent = b""
            receiver.sent()
        http.send(h11.EndOfMessage())


async def _receive(connection: _Connection, receiver: Receiver) -> None:
    pieces: list[bytes] = []  # all of one read is handed on at once
    while True:
        event = connection.http.next_event()
        if type(event) is h11.Data:
            pieces.append(event.data)
            continue
        if pieces:
            receiver.data(b"".join(pieces))
            pieces.clear()
        if event is h11.NEED_DATA:
            data = await connection.stream.receive_some(READ_BYTES)
            if not data and not connection.answered:
                raise trio.BrokenResourceError("the server closed the connection")
            connection.http.receive_data(bytes(data))
        elif type(event) is h11.Response:
            connection.answered = True
            receiver.head(event.status_code, {k.decode(): v.decode("latin-1") for k, v in event.headers})
        elif type(event) is not h11.InformationalResponse:
            return


class _Proxied:
    def __init__(self, network: Network, url: str, headers: Mapping[str, str], proxy: str) -> None:
        self._network = network
        self._url = url
        self._headers = headers
        self._proxy = proxy
        self._client: httpx2.AsyncClient | None = None

    async def post(self, body: SplicedJson, receiver: Receiver) -> None:
        tls = await self._network.tls()  # first, since it imports httpx2 off the event loop
        import httpx2

        try:
            self._client = self._client or httpx2.AsyncClient(
                proxy=self._proxy,
                verify=tls,
                trust_env=False,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            )
        except (ImportError, ValueError, httpx2.InvalidURL):  # the message could hold the proxy's password
            raise NetworkError(ValueError("the proxy's URL is not a usable http or https one")) from None
        headers = {**self._headers, "content-length": str(body.size)}
        try:
            async with (
                aclosing(_upload(body, receiver)) as content,
                self._client.stream("POST", self._url, headers=headers, content=content) as reply,
            ):
                receiver.head(reply.status_code, reply.headers)
                async for data in reply.aiter_bytes():
                    receiver.data(data)
        except httpx2.HTTPError as error:
            raise NetworkError(error) from None

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()


async def _upload(body: SplicedJson, receiver: Receiver) -> AsyncGenerator[bytes, None]:
    for piece in body.pieces():
        yield piece
        receiver.sent()
