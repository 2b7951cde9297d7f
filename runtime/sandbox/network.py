"""A gate for one confined process, on that process's own loopback."""

import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from stagedoor.runtime.sandbox.gate import attend
from stagedoor.runtime.sandbox.hosts import Host
from stagedoor.runtime.sandbox.loopback import Loopback
from stagedoor.runtime.sandbox.ports import forward
from stagedoor.runtime.sandbox.relay import serve
from stagedoor.runtime.sandbox.routes import Outbound, Outside, Permit, Refused
from stagedoor.runtime.sandbox.tcp_table import listening_sockets


@asynccontextmanager
async def open_gate(
    inside: Loopback,
    outside: Outside,
    permit: Permit,
    reached: Callable[[Host], None],
    carried: Sequence[Host] = (),
) -> AsyncIterator[int]:
    """Serve a gate, and give its port. Leaving the block cuts all its connections.

    The hosts in `carried` are on the machine's loopback. They get the same ports inside, for the clients that
    use no proxy for loopback.
    """

    async def leave(host: Host, scheme: str = "http") -> Outbound:
        outbound = await outside.reach(host, scheme, permit)
        reached(host)
        return outbound

    async def reach(host: Host, scheme: str) -> Outbound:
        if host.is_loopback and host not in carried:
            if address := inside.servers().get(host.port):
                with suppress(OSError):
                    return Outbound(await inside.connect(address, host.port))
            # Nobody is asked about a command that only waits for its own server to come up.
            if sys.platform == "linux" and all(
                at != host.port for _, at in listening_sockets("self").values()
            ):
                raise Refused(f"Nothing listens on {host}.", 502)
        return await leave(host, scheme)

    async def carry(host: Host) -> trio.abc.Stream:
        return (await leave(host)).stream

    listener = await inside.listen()
    with listener.socket:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(serve, listener, partial(attend, reach))
                for host in carried if inside.is_private else ():
                    with suppress(OSError):  # another process of the draft has it already
                        entrance = await inside.listen(str(host.address or "127.0.0.1"), host.port)
                        nursery.start_soon(forward, entrance, partial(carry, host))
                yield listener.socket.getsockname()[1]
                nursery.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) > 1:
                raise
            raise group.exceptions[0] from None  # the block's own, which its caller expects as it is
