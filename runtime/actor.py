"""Typed actors with bounded mailboxes.

A `Mailbox` is an actor's address, and outlives its restarts. An `Actor` is one life: state, and a
synchronous `receive`. Whatever blocks runs as a task of the actor's nursery, and reports back by message.
"""

import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import trio

from stagedoor.protocol.errors import RpcError

M = TypeVar("M")
R = TypeVar("R")

# Messages that an actor handles before it lets other tasks run.
_TURN_MESSAGES = 64


class MailboxFull(Exception):
    """The message was not taken, so nothing was done."""


class ActorDied(Exception):
    """The actor ended before it answered. What was asked may or may not have been done."""


class Mailbox(Generic[M]):
    """A first-in, first-out queue of messages.

    A message whose `reply` attribute is a `Reply` is always answered: by the actor, or with `ActorDied`.
    """

    __slots__ = ("_closed", "_messages", "_owed", "_sleeper", "capacity", "name")

    def __init__(self, name: str, capacity: int) -> None:
        self.name = name
        self.capacity = capacity
        self._messages: list[M] = []  # an empty deque would take 700 bytes more in every chat
        self._owed: dict[Any, None] = {}
        self._sleeper: trio.lowlevel.Task | None = None
        self._closed = False

    def __len__(self) -> int:
        return len(self._messages)

    def holds(self, wanted: Callable[[M], bool]) -> bool:
        return any(map(wanted, self._messages))

    @property
    def closed(self) -> bool:
        return self._closed

    @property
    def owed(self) -> int:
        """Replies that are not yet answered, deferred ones too."""
        return len(self._owed)

    def tell(self, message: M) -> None:
        """Queue new work, or raise `MailboxFull`."""
        if len(self._messages) >= self.capacity:
            raise MailboxFull(f"{self.name} has {self.capacity} messages waiting")
        self.post(message)

    def post(self, message: M) -> None:
        """Queue past the bound, in order. For what the sender bounds: answers, cancels and results."""
        reply = getattr(message, "reply", None)
        if self._closed:
            if reply is not None:
                reply.fail(ActorDied(f"{self.name} has stopped"))
            return
        if reply is not None:
            reply.track(self._owed)
        self._messages.append(message)
        self._wake()

    def abandon(self, error: Exception | None = None) -> None:
        """Drop what waits and fail what is owed, as when a life ends."""
        self._messages.clear()
        for reply in list(self._owed):
            reply.fail(error or ActorDied(f"{self.name} ended before it answered"))

    def close(self) -> None:
        """Take no more messages. The actor ends once it has handled those that wait."""
        self._closed = True
        self._wake()

    async def feed(self, receive: Callable[[M], None], after_batch: Callable[[], None]) -> None:
        """The loop of every actor. Returns when the mailbox is closed and empty."""
        messages = self._messages
        while messages or not self._closed:
            if not messages:
                self._sleeper = trio.lowlevel.current_task()
                await trio.lowlevel.wait_task_rescheduled(self._abort_sleep)
            for _ in range(_TURN_MESSAGES):
                if not messages:
                    break
                receive(messages.pop(0))
            after_batch()
            if messages:
                await trio.lowlevel.checkpoint()

    def _wake(self) -> None:
        if self._sleeper is not None:
            sleeper, self._sleeper = self._sleeper, None
            trio.lowlevel.reschedule(sleeper)

    def _abort_sleep(self, _raise_cancel: object) -> trio.lowlevel.Abort:
        self._sleeper = None
        return trio.lowlevel.Abort.SUCCEEDED


class Actor(Generic[M]):
    """One life of an actor. An exception from any method or task ends it."""

    nursery: trio.Nursery

    def __init__(self, mailbox: Mailbox[M]) -> None:
        self.mailbox = mailbox

    @property
    def may_leave_memory(self) -> bool:
        """Whether a supervisor that was told that it rests may retire it now."""
        return not (self.mailbox.owed or len(self.mailbox))

    async def start(self) -> None:
        """Build the state. Messages wait meanwhile."""

    def receive(self, message: M) -> None:
        raise NotImplementedError

    def after_batch(self) -> None:
        """Called after each run of messages: the place to start batched work."""

    async def stop(self) -> None:
        """Finish in order, after the mailbox closed. Tasks that are left then are cancelled."""

    def ended(self) -> None:
        """Release what this life held, however it ended. Its tasks are gone."""

    async def run(self, started: Callable[[], None] = lambda: None, deadline: float = math.inf) -> None:
        death = None
        try:
            async with trio.open_nursery() as self.nursery:
                self.nursery.cancel_scope.deadline = deadline
                await self.start()
                started()
                await self.mailbox.feed(self.receive, self.after_batch)
                await self.stop()
                self.nursery.cancel_scope.cancel()
        except ExceptionGroup as group:
            if isinstance(cause := group.exceptions[0], RpcError):  # its text is meant for callers
                death = ActorDied(f"{self.mailbox.name} ended before it answered: {cause}")
            raise
        finally:
            self.ended()
            self.mailbox.abandon(death)
