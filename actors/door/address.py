"""Opening the port: loopback, unless TLS protects the tokens."""

import errno
import ipaddress
import socket
import ssl
from typing import Any

import trio

from stagedoor.actors.door.config import ServerSection
from stagedoor.runtime.config import StartError

DEFAULT_PORT = 7417


async def open_port(
    host: str, port: int | None, section: ServerSection
) -> tuple[list[trio.abc.Listener[Any]], str]:
    """Listeners, and their websocket URL. With no `port`: the usual one, or else any that is free."""
    context = _tls_context(section)
    try:
        found = await trio.socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise StartError(f"cannot resolve the host {host!r}: {error}") from error
    # One address, so that port 0 gives one port. IPv4 first: it is what most clients try for localhost.
    address = ipaddress.ip_address(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0])
    if not (address.is_loopback or context or section.behind_proxy):
        raise StartError(
            f"{host} is not a loopback address, so tokens would cross the network in the clear. "
            "Give --tls-cert and --tls-key, or --behind-proxy if a proxy provides TLS."
        )
    try:
        listeners = await _listen(str(address), port)
    except (OSError, OverflowError) as error:
        raise StartError(f"cannot listen on {host} port {port}: {error}") from error
    if address.is_unspecified:
        host = "127.0.0.1" if address.version == 4 else "::1"
    name = f"[{host}]" if ":" in host else host
    url = f"{'wss' if context else 'ws'}://{name}:{listeners[0].socket.getsockname()[1]}/ws"
    if context:
        return [trio.SSLListener(each, context, https_compatible=True) for each in listeners], url
    return list(listeners), url


async def _listen(address: str, port: int | None) -> list[trio.SocketListener]:
    try:
        return await trio.open_tcp_listeners(DEFAULT_PORT if port is None else port, host=address)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return await trio.open_tcp_listeners(0, host=address)
        raise


def _tls_context(section: ServerSection) -> ssl.SSLContext | None:
    if section.tls_cert is None:
        if section.tls_key:
            raise StartError("a TLS key needs its certificate: give --tls-cert")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(section.tls_cert, section.tls_key, password=lambda: "")
    except OSError as error:
        raise StartError(
            f"cannot load the TLS certificate {section.tls_cert} and its key: {error}"
        ) from error
    return context
