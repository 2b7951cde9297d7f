"""Accepting connections, and joining two."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

import trio

from stagedoor.runtime.offload import give_way

log = logging.getLogger(__name__)

READ_BYTES = 64 * 1024
MAX_CONNECTIONS = 256  # of one listener; more wait their turn
BROKEN = (OSError, trio.BrokenResourceError, trio.ClosedResourceError)


async def serve(
    listener: trio.SocketListener, handle: Callable[[trio.SocketStream], Awaitable[None]]
) -> NoReturn:
    """Until cancelled. Whatever a peer does ends, at worst, its own connection."""
    room = trio.Semaphore(MAX_CONNECTIONS)

    async def attend(stream: trio.SocketStream) -> None:
        try:
            await handle(stream)
        except Exception as error:
            log.debug("connection failed", exc_info=error)
        finally:
            stream.socket.close()
            room.release()

    async with trio.open_nursery() as nursery:
        while True:
            await room.acquire()
            try:
                nursery.start_soon(attend, await listener.accept())
            except OSError as error:
                room.release()
                log.warning("cannot accept connections: %s", error.strerror)
                await trio.sleep(1)


async def join(one: trio.abc.Stream, other: trio.abc.Stream) -> None:
    """Pass bytes both ways, until both have ended or either breaks."""

    async def pump(source: trio.abc.Stream, sink: trio.abc.Stream) -> None:
        with suppress(*BROKEN):
            while data := await source.receive_some(READ_BYTES):
                await sink.send_all(data)
                if len(data) == READ_BYTES:
                    await give_way()
            if isinstance(sink, trio.abc.HalfCloseableStream):
                return await sink.send_eof()
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(pump, one, other)
        nursery.start_soon(pump, other, one)
