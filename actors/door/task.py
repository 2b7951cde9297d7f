"""The door's place in the tree: it listens, and at a stop lets each client have what it is owed."""

from collections.abc import Awaitable, Callable

import trio

from stagedoor.actors.door.router import Router
from stagedoor.runtime.supervisor import Policy, Task

_FLUSH_SECONDS = 2
_CLOSE_SECONDS = 0.05


class Door(Task):
    def __init__(self, router: Router, listen: Callable[[], Awaitable[None]]) -> None:
        super().__init__("door", Policy())
        self._router = router
        self._listen = listen

    async def work(self) -> None:
        self._router.errands = self.nursery
        try:
            await self._listen()
        finally:
            self._router.errands = None

    async def finish(self) -> None:
        connections = list(self._router.connections)
        with trio.move_on_after(_FLUSH_SECONDS):
            for connection in connections:
                await connection.outbox.emptied()
        for connection in connections:
            connection.scope.cancel()
        if connections:
            await trio.sleep(_CLOSE_SECONDS)  # for their close frames
