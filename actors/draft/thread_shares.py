"""The threads that drafts work in, of which no client can take all by making many chats."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

import trio

VIEW_THREADS = 32  # a draft has one at a time
_KEPT_THREADS = 4


class ThreadShares:
    """Each group leaves a few threads of what the next wider one may have."""

    def __init__(self) -> None:
        self._shares: WeakValueDictionary[str, trio.CapacityLimiter] = WeakValueDictionary()

    @asynccontextmanager
    async def turn(self, groups: Sequence[str]) -> AsyncIterator[None]:
        """`groups` has the widest first. That is taken last, so that who waits for its own holds none."""
        async with AsyncExitStack() as held:
            for depth, name in reversed(list(enumerate(groups, start=1))):
                share = trio.CapacityLimiter(VIEW_THREADS - depth * _KEPT_THREADS)
                await held.enter_async_context(self._shares.setdefault(name, share))
            yield
