"""Finding what a process tree listens on, and passing ports between its loopback and the machine's."""

import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import trio

from stagedoor.runtime.sandbox.hosts import Host
from stagedoor.runtime.sandbox.loopback import Loopback
from stagedoor.runtime.sandbox.relay import join, serve
from stagedoor.runtime.sandbox.tcp_table import listening_sockets

MAX_LINKS = 16  # of one tree
FIRST_LOOK_SECONDS, LAST_LOOK_SECONDS = 0.1, 2.0
# Cookies ignore ports, so a link is on another host than the page and the person's own servers are.
# Frameworks in development accept the first in `Host`; the second is for a machine without IPv6.
_LINK_ADDRESSES = ("::1", "127.0.0.2")


def listening_below(ancestor: int) -> dict[int, str]:
    """Blocks. The TCP ports that the descendants of a process listen on, each with an address."""
    import psutil

    found: dict[int, str] = {}
    with suppress(psutil.Error):
        for process in psutil.Process(ancestor).children(recursive=True):
            with suppress(psutil.Error, OSError):
                if sys.platform == "linux":  # psutil knows only our own network namespace
                    inodes = _socket_inodes(process.pid)
                    table = listening_sockets(process.pid) if inodes else {}
                    places = [table[inode] for inode in inodes & table.keys()]
                else:
                    places = [c.laddr for c in process.net_connections("tcp") if c.status == "LISTEN"]
                found |= {port: address for address, port in places if Host(address, port).is_loopback}
    return found


def _socket_inodes(pid: int) -> set[int]:
    inodes = set()
    for number in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if (target := os.readlink(f"/proc/{pid}/fd/{number}")).startswith("socket:["):
                inodes.add(int(target[8:-1]))
    return inodes


async def forward(
    listener: trio.SocketListener, connect: Callable[[], Awaitable[trio.abc.Stream]]
) -> NoReturn:
    """Join each connection to a new one, until cancelled. Closes `listener`."""

    async def handle(stream: trio.SocketStream) -> None:
        async with await connect() as other:
            await join(stream, other)

    with listener.socket:
        await serve(listener, handle)


async def offer_links(
    listening: Callable[[], Awaitable[dict[int, str]]],
    inside: Loopback,
    on_change: Callable[[dict[int, str]], None],
    *,
    page_host: str,
) -> NoReturn:
    """Keep a link to each port that is listened on, until cancelled. `on_change` gets their URLs by port."""
    addresses: dict[int, str] = {}
    links: dict[int, tuple[str, trio.CancelScope]] = {}
    earlier: dict[int, int] = {}  # a server that restarts gets its link back
    pause = FIRST_LOOK_SECONDS

    async def connect(port: int) -> trio.abc.Stream:
        return await inside.connect(addresses[port], port)

    async def keep(listener: trio.SocketListener, port: int, scope: trio.CancelScope) -> None:
        with scope:
            await forward(listener, partial(connect, port))

    async with trio.open_nursery() as nursery:
        while True:
            await trio.sleep(pause)
            pause = min(pause * 1.5, LAST_LOOK_SECONDS)
            addresses = dict(sorted((await listening()).items())[:MAX_LINKS])
            before = set(links)
            for port in before - addresses.keys():
                links.pop(port)[1].cancel()
            for port in addresses.keys() - before:
                if listener := await _listen_for_link(page_host, earlier.get(port, 0)):
                    at = Host(*listener.socket.getsockname()[:2])
                    earlier[port], links[port] = at.port, (f"http://{at}/", trio.CancelScope())
                    nursery.start_soon(keep, listener, port, links[port][1])
            if links.keys() != before:
                on_change({port: url for port, (url, _) in sorted(links.items())})


async def _listen_for_link(page_host: str, wanted: int) -> trio.SocketListener | None:
    for address in _LINK_ADDRESSES:
        for port in (wanted, 0) if address != page_host else ():
            with suppress(OSError):
                return await Loopback().listen(address, port)
    return None
