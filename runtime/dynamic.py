"""The supervisor of actors that come and go."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

import trio

from stagedoor.runtime.actor import Actor, Mailbox
from stagedoor.runtime.supervisor import Child, GaveUp, Policy, Task

M = TypeVar("M")
log = logging.getLogger(__name__)


class DynamicSupervisor(Task, Generic[M]):
    """Children by key, each restarted by `policy` on its own mailbox. One that gives up is dropped alone.

    No two actors of one key live at once: a child starts when the one retired before it is gone, and its
    messages wait meanwhile. At a stop, every child handles what waits for it and finishes in order.
    """

    def __init__(self, name: str, policy: Policy, *, capacity: int, sweep_seconds: float = 1) -> None:
        super().__init__(name, Policy())
        self.children: dict[str, Child[M]] = {}
        self._child_policy = policy
        self._capacity = capacity
        self._sweep_seconds = sweep_seconds
        self._running: dict[str, Child[M]] = {}  # the newest child of each key, retired or not
        self._resting: dict[str, float] = {}  # when each may be retired; the longest idle comes first
        self._sweeping = False
        self._unlaunched: list[tuple[str, Child[M]]] | None = []  # None while `work` runs

    def start(self, key: str, name: str, make: Callable[[Mailbox[M]], Actor[M]]) -> Child[M]:
        """Add a child, whose mailbox takes messages at once. After a stop it fails them with `ActorDied`."""
        assert key not in self.children
        mailbox: Mailbox[M] = Mailbox(name, self._capacity)
        child = Child(mailbox, partial(make, mailbox), self._child_policy)
        if self.closed or self._is_gone:
            child.gone()
            return child
        self.children[key] = child
        if self._unlaunched is None:
            self._launch(key, child)
        else:
            self._unlaunched.append((key, child))
        return child

    def rest(self, key: str, seconds: float | None) -> None:
        """Retire a child after `seconds`, once it `may_leave_memory`. None takes that back."""
        self._resting.pop(key, None)
        if seconds is not None and self.nursery and key in self.children:
            self._resting[key] = trio.current_time() + seconds
            if not self._sweeping:
                self._sweeping = True
                self.nursery.start_soon(self._sweep)

    def retire(self, key: str) -> None:
        """Free the key now. Its child, if there is one, handles what waits for it and finishes in order."""
        self._resting.pop(key, None)
        if child := self.children.pop(key, None):
            child.close()

    def retire_longest_idle(self) -> bool:
        """Make room, and say whether any child could go."""
        key = next(filter(self._may_leave, self._resting), None)
        if key is not None:
            self.retire(key)
        return key is not None

    def gave_up(self, key: str) -> None:
        """Called when a child has used up its restarts, and is dropped."""

    async def work(self) -> None:
        unlaunched, self._unlaunched = self._unlaunched or [], None
        try:
            for key, child in unlaunched:
                self._launch(key, child)
            await trio.sleep_forever()
        finally:
            self._unlaunched = []

    async def finish(self) -> None:
        for key in reversed(list(self.children)):
            self.retire(key)
        for child in list(self._running.values()):
            await child.wait_gone()

    def gone(self) -> None:
        for _, child in self._unlaunched or ():
            child.gone()
        super().gone()

    def _launch(self, key: str, child: Child[M]) -> None:
        assert self.nursery
        self.nursery.start_soon(self._run, key, child, self._running.get(key), name=child.name)
        self._running[key] = child

    async def _run(self, key: str, child: Child[M], earlier: Child[M] | None) -> None:
        try:
            if earlier:
                await earlier.wait_gone()
                del earlier
            return await child.run()
        except GaveUp as error:
            log.error("%s", error, extra={"actor": child.name})
        finally:
            child.gone()
            if self.children.get(key) is child:
                self.retire(key)
            if self._running.get(key) is child:
                del self._running[key]
        self.gave_up(key)

    def _may_leave(self, key: str) -> bool:
        actor = self.children[key].actor
        return actor is not None and actor.may_leave_memory

    async def _sweep(self) -> None:
        try:
            while self._resting:
                await trio.sleep(self._sweep_seconds)
                now = trio.current_time()
                for key in [key for key, deadline in self._resting.items() if deadline <= now]:
                    if self._may_leave(key):
                        self.retire(key)
        finally:
            self._sweeping = False
