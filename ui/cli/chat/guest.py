"""prompt_toolkit needs asyncio and the client needs trio, so trio runs as a guest on asyncio's loop.

There is one thread. Either side may call the other's synchronous functions, and neither may await the other.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import trio

T = TypeVar("T")


def run_as_guest(main: Callable[[], Awaitable[T]]) -> T:
    async def host() -> T:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[Any] = loop.create_future()
        trio.lowlevel.start_guest_run(
            main,
            run_sync_soon_threadsafe=loop.call_soon_threadsafe,
            run_sync_soon_not_threadsafe=loop.call_soon,
            done_callback=done.set_result,
            host_uses_signal_set_wakeup_fd=True,
        )
        result: T = (await done).unwrap()
        return result

    # Not `asyncio.run`: on Ctrl-C it would cancel the host from under its guest.
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(host())
    finally:
        loop.close()


async def on_host(job: Coroutine[Any, Any, T]) -> T:
    """Await asyncio code from trio. A cancel is passed on, and waited out."""
    task = asyncio.get_running_loop().create_task(job)
    ended = trio.Event()
    task.add_done_callback(lambda _: ended.set())
    try:
        await ended.wait()
    finally:
        task.cancel()
        with trio.CancelScope(shield=True):
            await ended.wait()
    return task.result()
