"""Blocking work, off the event loop."""

import time
from collections.abc import Callable, Sized
from typing import Protocol, TypeVar

import trio
from trio import lowlevel

R = TypeVar("R")

_GATHER_SECONDS = 0.01
_GATHER_ROUNDS = 16
_BUSY_ROUND_SECONDS = 0.0001
_GIVE_WAY_SECONDS = 0.01


class Offload(Protocol):
    async def __call__(self, work: Callable[[], R], /, *, abandon: bool = False) -> R:
        """Run `work` elsewhere. A cancellation waits for it, unless `abandon` leaves it running."""


class Threads:
    """Threads under a limiter of their own, so that one kind of work cannot starve another."""

    def __init__(self, count: int) -> None:
        self._limiter = trio.CapacityLimiter(count)

    async def __call__(self, work: Callable[[], R], /, *, abandon: bool = False) -> R:
        return await trio.to_thread.run_sync(work, abandon_on_cancel=abandon, limiter=self._limiter)


async def let_gather(batch: Sized) -> None:
    """Wait while `batch` keeps growing, for a few rounds of the loop at most.

    A larger batch shares one sync and one thread hop, and it runs when the loop has less need of the GIL.
    """
    deadline = trio.current_time() + _GATHER_SECONDS
    for _ in range(_GATHER_ROUNDS):
        size = len(batch)
        await lowlevel.checkpoint()
        await lowlevel.checkpoint()
        if len(batch) == size or trio.current_time() > deadline:
            return


async def give_way() -> None:
    """For a task that could use all the time there is: pause if other tasks have work, and else go on."""
    before = time.thread_time()
    await lowlevel.checkpoint()
    if time.thread_time() - before > _BUSY_ROUND_SECONDS:
        await trio.sleep(_GIVE_WAY_SECONDS)
