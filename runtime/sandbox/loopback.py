"""The loopback that a confined process has: the machine's, or that of a network namespace.

A socket stays in the namespace where it was made, so the server listens and connects there with no relay.
"""

import os
import socket

import trio

from stagedoor.runtime.sandbox.holder import Holder
from stagedoor.runtime.sandbox.tcp_table import listening_sockets

_BACKLOG = 1024


class Loopback:
    """The machine's own. `listeners` is the folder of a `ClosedNetwork`."""

    is_private = False

    def __init__(self, listeners: str | None = None) -> None:
        self._listeners = listeners

    def servers(self) -> dict[int, str]:
        """The ports that confined processes listen on here, each with an address."""
        table = listening_sockets("self") if self._listeners else {}
        return {at: address for n, (address, at) in table.items() if os.path.exists(f"{self._listeners}/{n}")}

    async def listen(self, address: str = "127.0.0.1", port: int = 0) -> trio.SocketListener:
        made = await self._socket(address)
        try:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            await made.bind((address, port))
            made.listen(_BACKLOG)
        except BaseException:
            made.close()
            raise
        return trio.SocketListener(made)

    async def connect(self, address: str, port: int) -> trio.SocketStream:
        """To what listens on `address`, which may be a wildcard."""
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        made = await self._socket(address)
        try:
            await made.connect((address, port))
        except BaseException:
            made.close()
            raise
        return trio.SocketStream(made)

    async def _socket(self, address: str) -> trio.socket.SocketType:
        return trio.socket.socket(_family(address))


class HeldLoopback(Loopback):
    """That of a holder's network namespace."""

    is_private = True

    def __init__(self, holder: Holder) -> None:
        self._holder = holder

    def servers(self) -> dict[int, str]:
        return {port: address for address, port in listening_sockets(self._holder.pid).values()}

    async def _socket(self, address: str) -> trio.socket.SocketType:
        made = await trio.to_thread.run_sync(self._holder.make_socket, _family(address))
        return trio.socket.from_stdlib_socket(made)


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
