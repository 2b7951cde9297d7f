"""Supervisors: start children in order, restart them by a policy, and stop them in reverse."""

import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import trio

from stagedoor.runtime.actor import Actor, Mailbox

M = TypeVar("M")
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Policy:
    """How often, and how soon, a crash is followed by a restart."""

    max_restarts: int = 10
    within_seconds: float = 60
    backoff_seconds: float = 0.02
    max_backoff_seconds: float = 2
    stop_seconds: float = 30


class GaveUp(Exception):
    """A child crashed more often than its policy allows."""


class Supervised:
    """Something with one life after another: an actor or a task."""

    __slots__ = ("_ended", "_is_gone", "_starter", "name", "policy", "restarts")

    def __init__(self, name: str, policy: Policy) -> None:
        self.name = name
        self.policy = policy
        self.restarts = 0
        self._is_gone = False
        self._starter: trio.TaskStatus[None] | None = None  # who awaits its first start
        self._ended: trio.Event | None = None  # made when someone waits, since every chat has one of these

    @property
    def closed(self) -> bool:
        """It has been told to end, so a crash is its last."""
        raise NotImplementedError

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Run until stopped. Raises `GaveUp`, or the error of a first start that is awaited."""
        self._starter = None if task_status is trio.TASK_STATUS_IGNORED else task_status
        crashes: deque[float] | None = None
        try:
            while True:
                try:
                    return await self._live(self._started)
                except Exception as error:
                    if self._starter:
                        raise
                    log.error("actor crashed", extra={"actor": self.name}, exc_info=error)
                    if self.closed:
                        return
                    crashes = crashes or deque()
                    delay = self._charge(crashes, error)
                await trio.sleep(delay)
                self.restarts += 1
        finally:
            self.gone()

    async def stop(self) -> None:
        """Let it finish in order, cancel it after `stop_seconds`, and wait until it is gone."""
        raise NotImplementedError

    async def wait_gone(self) -> None:
        if not self._is_gone:
            self._ended = trio.Event() if self._ended is None else self._ended
            await self._ended.wait()

    def gone(self) -> None:
        """There will be no other life."""
        self._is_gone = True
        if self._ended is not None:
            self._ended.set()

    def _started(self) -> None:
        starter, self._starter = self._starter, None
        if starter:
            starter.started()

    def _live(self, started: Callable[[], None]) -> Awaitable[None]:
        raise NotImplementedError

    def _charge(self, crashes: deque[float], error: Exception) -> float:
        """Count a crash against the budget, and return the back-off."""
        policy, now = self.policy, trio.current_time()
        while crashes and crashes[0] < now - policy.within_seconds:
            crashes.popleft()
        if len(crashes) >= policy.max_restarts:
            raise GaveUp(f"{self.name} crashed {len(crashes) + 1} times") from error
        crashes.append(now)
        return min(policy.backoff_seconds * 2.0 ** (len(crashes) - 1), policy.max_backoff_seconds)


class Child(Supervised, Generic[M]):
    """An actor under supervision: each life is made anew by `make`, on the same mailbox."""

    __slots__ = ("_deadline", "_make", "actor", "mailbox")

    def __init__(self, mailbox: Mailbox[M], make: Callable[[], Actor[M]], policy: Policy) -> None:
        super().__init__(mailbox.name, policy)
        self.mailbox = mailbox
        self.actor: Actor[M] | None = None  # its latest life
        self._make = make
        self._deadline = math.inf

    @property
    def closed(self) -> bool:
        return self.mailbox.closed

    def close(self) -> None:
        """Begin to stop, and do not wait."""
        self.mailbox.close()
        self._deadline = min(self._deadline, trio.current_time() + self.policy.stop_seconds)
        if self.actor:
            self.actor.nursery.cancel_scope.deadline = self._deadline

    async def stop(self) -> None:
        self.close()
        await self.wait_gone()

    def gone(self) -> None:
        self.actor = None
        self.mailbox.close()
        self.mailbox.abandon()
        super().gone()

    def _live(self, started: Callable[[], None]) -> Awaitable[None]:
        self.actor = self._make()
        return self.actor.run(started, self._deadline)


class Task(Supervised):
    """Work under supervision that receives no messages. An exception in `nursery` ends one life of it."""

    def __init__(self, name: str, policy: Policy) -> None:
        super().__init__(name, policy)
        self.nursery: trio.Nursery | None = None  # while it lives
        self._closed = False
        self._scope = trio.CancelScope()

    @property
    def closed(self) -> bool:
        return self._closed

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        with self._scope:
            await super().run(task_status)

    async def work(self) -> None:
        """One life. It goes on until it is cancelled."""
        raise NotImplementedError

    async def finish(self) -> None:
        """At a stop, before `work` is cancelled."""

    async def stop(self) -> None:
        self._closed = True
        with trio.move_on_after(self.policy.stop_seconds):
            await self.finish()
        self._scope.cancel()
        await self.wait_gone()

    async def _live(self, started: Callable[[], None]) -> None:
        async with trio.open_nursery() as self.nursery:
            try:
                started()
                await self.work()
            finally:
                self.nursery = None


async def supervise(
    children: Sequence[Supervised],
    until: trio.Event,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Run `children`, one for one, until the event is set. One that gives up ends them all."""
    async with trio.open_nursery() as nursery:
        for child in children:
            await nursery.start(child.run)
        task_status.started()
        await until.wait()
        for child in reversed(children):
            await child.stop()
