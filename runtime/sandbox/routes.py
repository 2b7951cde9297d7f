"""The gate's way out: who is asked, which addresses are checked, and what is connected to."""

import socket
import ssl
from base64 import b64encode
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import trio

from stagedoor.runtime.sandbox.hosts import Address, Host, is_public, plain_address

CONNECT_SECONDS = 30
MAX_ADDRESSES = 8  # of one name
_NEXT_ADDRESS_SECONDS = 0.25


class Refused(Exception):
    """Why a client does not get through, in words for whoever reads its output."""

    def __init__(self, reason: str, status: int = 403) -> None:
        super().__init__(reason)
        self.status = status


class Outbound(NamedTuple):
    stream: trio.abc.Stream
    proxy_headers: list[tuple[bytes, bytes]] | None = None  # if it leads to the person's own proxy


# Returns if a host may be reached, or raises `Refused`. With an address comes the name that led to it.
Permit = Callable[[Host, Host | None], Awaitable[None]]


async def resolve(name: str) -> list[str]:
    return [str(found[4][0]) for found in await trio.socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]


def own_addresses() -> set[Address]:
    import psutil

    listed = (each for interface in psutil.net_if_addrs().values() for each in interface)
    families = (socket.AF_INET, socket.AF_INET6)
    return {plain_address(each.address.partition("%")[0]) for each in listed if each.family in families}


def own_proxy(host: Host, scheme: str) -> str | None:
    """The person's, by the server's environment or, on macOS, the system's settings."""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")) or proxy_bypass(str(host)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@dataclass(frozen=True, kw_only=True)
class Outside:
    door: Host  # the server's own, which nothing reaches
    resolve: Callable[[str], Awaitable[list[str]]] = resolve
    connect: Callable[[str, int], Awaitable[trio.abc.Stream]] = trio.open_tcp_stream

    async def reach(self, host: Host, scheme: str, permit: Permit) -> Outbound:
        """Raises `Refused`. A name is looked up only once it is allowed, since a look-up carries data out."""
        if host.is_loopback and host.port == self.door.port:
            raise Refused(f"{host} is Stagedoor itself.")
        await permit(host, None)
        proxy = None if host.is_loopback else own_proxy(host, scheme)
        try:
            addresses = await self._look_up(host)
        except OSError as error:
            if not proxy:
                raise Refused(f"{host.name} was not found: {error.strerror or error}.", 502) from error
            addresses = []  # behind a proxy, often only the proxy knows names
        addresses = await self._check(host, addresses, permit)
        try:
            with trio.fail_after(CONNECT_SECONDS):
                if proxy:
                    return await self._to_proxy(proxy)
                return Outbound(await self._first(addresses, host.port))
        except (OSError, trio.TooSlowError, trio.BrokenResourceError) as error:
            cause = str(error.__cause__ or error) or "no answer"
            raise Refused(f"Cannot connect to {'your proxy' if proxy else host}: {cause}.", 502) from error

    async def _look_up(self, host: Host) -> list[Address]:
        if host.address:
            return [host.address]
        found = ["127.0.0.1", "::1"] if host.is_loopback else await self.resolve(host.name)
        return list(dict.fromkeys(map(plain_address, found)))[:MAX_ADDRESSES]

    async def _check(self, host: Host, addresses: list[Address], permit: Permit) -> list[Address]:
        """Those that may be connected to. One off the internet must be allowed as such."""
        own = own_addresses()
        if public := [address for address in addresses if is_public(address) and address not in own]:
            return public
        for address in addresses:
            if host.port == self.door.port and (address in own or Host(str(address), 0).is_loopback):
                raise Refused(f"{host} leads to Stagedoor itself.")
        if not addresses or host.address or host.is_loopback:
            return addresses
        first = min(addresses, key=lambda address: (address.version, address.packed))
        await permit(Host(str(first), host.port), host)
        return [first]

    async def _first(self, addresses: Sequence[Address], port: int) -> trio.abc.Stream:
        """Each gets a head start, so that one that never answers does not hold up the rest."""
        streams: list[trio.abc.Stream] = []
        failure = OSError("it has no address")

        async def attempt(address: Address, failed: trio.Event) -> None:
            nonlocal failure
            try:
                streams.append(await self.connect(str(address), port))
                nursery.cancel_scope.cancel()
            except OSError as error:
                failure = error
                failed.set()

        async with trio.open_nursery() as nursery:
            for address in addresses:
                nursery.start_soon(attempt, address, failed := trio.Event())
                with trio.move_on_after(_NEXT_ADDRESS_SECONDS):
                    await failed.wait()
        for spare in streams[1:]:
            await trio.aclose_forcefully(spare)
        if not streams:
            raise failure
        return streams[0]

    async def _to_proxy(self, url: str) -> Outbound:
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        except ValueError:
            raise Refused("The address of your proxy is malformed.", 502) from None
        if parts.scheme not in ("http", "https") or not parts.hostname or not port:
            raise Refused(f"The gate can use only an http or https proxy, and yours is {parts.scheme}.", 502)
        stream = await self.connect(parts.hostname, port)
        if parts.scheme == "https":
            context = await trio.to_thread.run_sync(ssl.create_default_context)
            stream = trio.SSLStream(stream, context, server_hostname=parts.hostname, https_compatible=True)
        if parts.username is None:
            return Outbound(stream, [])
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        return Outbound(stream, [(b"Proxy-Authorization", b"Basic " + b64encode(login.encode()))])
