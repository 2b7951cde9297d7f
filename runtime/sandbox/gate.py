"""The network gate: an HTTP and CONNECT proxy, one request to a connection. It reads no TLS."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import h11
import trio

from stagedoor.runtime.sandbox.hosts import Host, parse_host
from stagedoor.runtime.sandbox.relay import BROKEN, READ_BYTES, join
from stagedoor.runtime.sandbox.routes import CONNECT_SECONDS, Outbound, Refused

HEAD_BYTES = 64 * 1024
HEAD_SECONDS = 30
_CLOSE_SECONDS = 1
_REASON_CHARS = 500
# These concern one connection. h11 frames each body anew, by the other headers.
_HOP_HEADERS = {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"host"}
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "npm_config_proxy", "npm_config_https_proxy")
# These tools would give up on a connection long before a person has answered. In seconds.
_PATIENCE = dict.fromkeys(("PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT", "CARGO_HTTP_TIMEOUT"), "600")

Headers = list[tuple[bytes, bytes]]
Reach = Callable[[Host, str], Awaitable[Outbound]]  # by host and scheme; raises `Refused`


def gate_environment(env: Mapping[str, str], port: int) -> dict[str, str]:
    """`env` for a process behind a gate. Loopback goes there too, since it may mean the machine's."""
    named = {**dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}"), "no_proxy": ""}
    named |= {name.upper(): value for name, value in named.items()}
    # Java reads none of those.
    java = [f"-D{kind}.proxyHost=127.0.0.1 -D{kind}.proxyPort={port}" for kind in ("http", "https")]
    java += ["-Dhttp.nonProxyHosts=", "-Daether.connector.http.useSystemProperties=true"]
    named |= {name: " ".join([env.get(name, ""), *java]).lstrip() for name in ("MAVEN_OPTS", "GRADLE_OPTS")}
    return {**_PATIENCE, **env, **named, "NODE_USE_ENV_PROXY": "1"}


class _Side:
    def __init__(self, stream: trio.abc.Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=HEAD_BYTES)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(bytes(await self.stream.receive_some(READ_BYTES)))
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self.stream.send_all(data)

    async def pass_body(self, to: "_Side") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await to.send(event)
        await to.send(h11.EndOfMessage())


async def attend(reach: Reach, stream: trio.SocketStream) -> None:
    """Serve one client."""
    client = _Side(stream, h11.SERVER)
    try:
        request, host = await _read_request(client)
        tunnel = request.method == b"CONNECT"
        outbound = await reach(host, "https" if tunnel else "http")
        try:
            await (_tunnel if tunnel else _forward)(client, request, host, outbound)
        except* (h11.ProtocolError, trio.TooSlowError, *BROKEN):
            pass
        finally:
            await trio.aclose_forcefully(outbound.stream)
        if client.http.our_state is h11.SEND_RESPONSE:
            if client.http.their_state is h11.ERROR:
                raise Refused("Malformed request: its body is broken or cut short.", 400)
            raise Refused(f"No answer in HTTP came from {host}.", 502)
    except Refused as refusal:
        await _refuse(client, refusal)
    # Closing with unread input resets the connection, and the client may then lose the response.
    with trio.move_on_after(_CLOSE_SECONDS), suppress(*BROKEN):
        await stream.send_eof()
        while await stream.receive_some(READ_BYTES):
            pass


async def _read_request(client: _Side) -> tuple[h11.Request, Host]:
    try:
        with trio.fail_after(HEAD_SECONDS):
            request = await client.receive()
            if not isinstance(request, h11.Request):
                raise Refused("There was no request.", 400)
            if request.method == b"CONNECT":
                if not isinstance(await client.receive(), h11.EndOfMessage):
                    raise ValueError("CONNECT takes no body")
                return request, parse_host(request.target.decode())
        url = urlsplit(request.target.decode())
        if url.scheme != "http":
            raise ValueError("a proxy takes CONNECT, or a whole http:// address")
        return request, parse_host(url.netloc.rpartition("@")[2], 80)
    except h11.RemoteProtocolError as error:
        raise Refused(f"Malformed request: {error}.", error.error_status_hint) from error
    except ValueError as error:
        raise Refused(f"Malformed request: {error}.", 400) from error
    except trio.TooSlowError:
        raise Refused(f"No request came in {HEAD_SECONDS} s.", 408) from None


async def _refuse(client: _Side, refusal: Refused) -> None:
    text = f"Stagedoor's network gate: {refusal}"
    # Of a refused tunnel, tools show at most the status line.
    reason = " ".join(text.encode("ascii", "replace").decode().split())[:_REASON_CHARS]
    reason = "".join(filter(str.isprintable, reason))
    body = f"{text}\n".encode()
    headers = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(body)))]
    with suppress(h11.LocalProtocolError, *BROKEN):  # the answer to HEAD has no body
        await client.send(
            h11.Response(
                status_code=refusal.status, reason=reason, headers=[*headers, ("Connection", "close")]
            )
        )
        await client.send(h11.Data(body))


async def _tunnel(client: _Side, request: h11.Request, host: Host, outbound: Outbound) -> None:
    server = _Side(outbound.stream, h11.CLIENT)
    if outbound.proxy_headers is not None:
        headers = [(b"Host", str(host).encode()), *outbound.proxy_headers]
        with trio.fail_after(CONNECT_SECONDS):
            await server.send(h11.Request(method="CONNECT", target=str(host), headers=headers))
            await server.send(h11.EndOfMessage())
            response = await server.receive()
        if not isinstance(response, h11.Response):
            return
        if not 200 <= response.status_code < 300:
            return await _refuse(
                client, Refused(f"Your proxy answered {response.status_code} for {host}.", 502)
            )
    await client.send(h11.Response(status_code=200, reason="Connected", headers=[]))
    await _switch(client, server)


async def _forward(client: _Side, request: h11.Request, host: Host, outbound: Outbound) -> None:
    server = _Side(outbound.stream, h11.CLIENT)
    url, authority = urlsplit(request.target.decode()), str(host).removesuffix(":80")
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    upgrade = any(name == b"upgrade" for name, _ in request.headers)
    # The host that was allowed, whatever the client's own header says.
    headers = [(b"Host", authority.encode()), *_passed(request, b"upgrade" if upgrade else b"close")]
    if outbound.proxy_headers is not None:
        target, headers = f"http://{authority}{target}", headers + outbound.proxy_headers
    await server.send(h11.Request(method=request.method, target=target, headers=headers))

    async def pass_request() -> None:
        with suppress(*BROKEN):  # a server may answer without reading it all
            try:
                await client.pass_body(server)
            except h11.RemoteProtocolError:  # an answer that has begun gets time to go out
                nursery.cancel_scope.deadline = trio.current_time() + _CLOSE_SECONDS
                return
            # A client that leaves must not keep a silent server's connection open.
            if not upgrade and not await client.stream.receive_some(1):
                nursery.cancel_scope.deadline = trio.current_time() + HEAD_SECONDS

    async with trio.open_nursery() as nursery:
        if upgrade:
            await pass_request()
        else:
            nursery.start_soon(pass_request)
        while isinstance(response := await server.receive(), h11.InformationalResponse):
            await client.send(response)
            if response.status_code == 101:
                return await _switch(client, server)
        if isinstance(response, h11.Response):
            headers = _passed(response, b"close")
            await client.send(
                h11.Response(status_code=response.status_code, reason=response.reason, headers=headers)
            )
            await server.pass_body(client)
        nursery.cancel_scope.cancel()


def _passed(message: h11.Request | h11.Response, connection: bytes) -> Headers:
    dropped = set(_HOP_HEADERS)
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")  # or the next reader might find another end than we do
    kept = [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]
    return [*kept, (b"Connection", connection)]


async def _switch(client: _Side, server: _Side) -> None:
    for source, sink in ((client, server), (server, client)):
        if early := source.http.trailing_data[0]:
            await sink.stream.send_all(early)
    await join(client.stream, server.stream)
