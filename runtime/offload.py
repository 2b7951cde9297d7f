"""Blocking work, off the event loop."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import trio

R = TypeVar("R")


class Offload(Protocol):
    async def __call__(self, work: Callable[[], R], /, *, abandon: bool = False) -> R:
        """Run `work` elsewhere. A cancellation waits for it, unless `abandon` leaves it running."""


class Threads:
    """Threads under a limiter of their own, so that one kind of work cannot starve another."""

    def __init__(self, count: int) -> None:
        self._limiter = trio.CapacityLimiter(count)

    async def __call__(self, work: Callable[[], R], /, *, abandon: bool = False) -> R:
        return await trio.to_thread.run_sync(work, limiter=self._limiter, abandon_on_cancel=abandon)
