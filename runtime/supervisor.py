"""Supervisors: start children in order, restart them by a policy, and stop them in reverse."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import trio

from stagedoor.runtime.actor import Actor, Mailbox

M = TypeVar("M")
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Policy:
    """`permanent` restarts after a crash, within a budget; `temporary` never does."""

    restart: Literal["permanent", "temporary"] = "permanent"
    max_restarts: int = 10
    within_seconds: float = 60
    backoff_seconds: float = 0.02
    max_backoff_seconds: float = 2
    stop_seconds: float = 30


class GaveUp(Exception):
    """A child crashed more often than its policy allows."""


class Child(Generic[M]):
    """An actor under supervision: each life is made anew by `make`, on the same mailbox."""

    __slots__ = ("_ended", "_make", "_scope", "mailbox", "policy", "restarts")

    def __init__(self, mailbox: Mailbox[M], make: Callable[[], Actor[M]], policy: Policy) -> None:
        self.mailbox = mailbox
        self.policy = policy
        self.restarts = 0
        self._make = make
        self._scope = trio.CancelScope()
        self._ended = trio.Event()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Run until the mailbox is closed. Raises `GaveUp`, or the error of a first start that is awaited."""
        starting = task_status is not trio.TASK_STATUS_IGNORED
        crashes: deque[float] | None = None

        def started() -> None:
            nonlocal starting
            if starting:
                starting = False
                task_status.started()

        try:
            with self._scope:
                while True:
                    try:
                        return await self._make().run(started)
                    except Exception as error:
                        if starting:
                            raise
                        log.error("actor crashed", extra={"actor": self.mailbox.name}, exc_info=error)
                        if self.mailbox.closed:
                            return
                        crashes = crashes or deque()
                        delay = self._charge(crashes, error)
                    await trio.sleep(delay)
                    self.restarts += 1
        finally:
            self.mailbox.close()
            self.mailbox.abandon()
            self._ended.set()

    async def stop(self) -> None:
        """Let the actor finish in order, cancel it after `stop_seconds`, and wait until it is gone."""
        self.mailbox.close()
        self._scope.deadline = trio.current_time() + self.policy.stop_seconds
        await self._ended.wait()

    def _charge(self, crashes: deque[float], error: Exception) -> float:
        """Count a crash against the budget, and return the back-off."""
        policy, now = self.policy, trio.current_time()
        while crashes and crashes[0] < now - policy.within_seconds:
            crashes.popleft()
        if policy.restart == "temporary" or len(crashes) >= policy.max_restarts:
            raise GaveUp(f"{self.mailbox.name} crashed {len(crashes) + 1} times") from error
        crashes.append(now)
        return min(policy.backoff_seconds * 2.0 ** (len(crashes) - 1), policy.max_backoff_seconds)


async def supervise(
    children: Sequence[Child[Any]],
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
