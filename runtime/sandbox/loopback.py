"""The loopback that a confined process has: the machine's, or that of a network namespace.

A socket stays in the namespace where it was made, so the server listens and connects there with no relay.
"""

import errno
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from stagedoor.runtime.sandbox.programs import program
from stagedoor.runtime.sandbox.tcp_table import listening_sockets

_MAKER_SECONDS = 20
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


class _NamespaceLoopback(Loopback):
    is_private = True

    def __init__(self, holder: int, channel: trio.socket.SocketType) -> None:
        self._holder = holder
        self._channel = channel
        self._turn = trio.Lock()

    def servers(self) -> dict[int, str]:
        return {port: address for address, port in listening_sockets(self._holder).values()}

    async def _socket(self, address: str) -> trio.socket.SocketType:
        async with self._turn:
            # An answer that nobody took would go to the next caller.
            with trio.move_on_after(_MAKER_SECONDS, shield=True):
                await self._channel.send(bytes([_family(address)]))
                answer, passed, _, _ = await self._channel.recvmsg(1, socket.CMSG_LEN(4))
                if passed:
                    file = int.from_bytes(passed[0][2], sys.byteorder)
                    os.set_inheritable(file, False)
                    return trio.socket.socket(fileno=file)
                if answer:
                    number = answer[0] or errno.EMFILE
                    raise OSError(number, os.strerror(number))
            self._channel.close()
            raise OSError(errno.ENETDOWN, "the draft's network cannot be entered")


@asynccontextmanager
async def open_loopback(holder: int | None, listeners: str | None = None) -> AsyncIterator[Loopback]:
    """That of the process `holder`, which is in a user namespace of ours. None gives the machine's."""
    if holder is None:
        yield Loopback(listeners)
        return
    ours, theirs = socket.socketpair()
    with trio.socket.from_stdlib_socket(ours) as channel:
        with theirs:
            maker = await trio.lowlevel.open_process(
                program("socket_maker", str(holder)),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
            )
        try:
            yield _NamespaceLoopback(holder, channel)
        finally:
            maker.kill()
            with trio.CancelScope(shield=True):
                await maker.wait()


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
