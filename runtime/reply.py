"""One-shot replies, which an actor may keep and answer later."""

from collections.abc import Callable
from typing import Generic, TypeVar

import trio

R = TypeVar("R")


class Reply(Generic[R]):
    """Where one answer goes. The first `send` or `fail` counts, and later ones do nothing.

    The callbacks run in the answering actor's task. They must not block or raise: most put a message in a
    mailbox or a frame in an outbox.
    """

    __slots__ = ("_on_error", "_on_value", "_watchers", "done")

    def __init__(self, on_value: Callable[[R], object], on_error: Callable[[Exception], object]) -> None:
        self._on_value = on_value
        self._on_error = on_error
        self._watchers: tuple[dict[object, None], ...] = ()
        self.done = False

    def send(self, value: R) -> None:
        if not self.done:
            on_value = self._on_value
            self._finish()
            on_value(value)

    def fail(self, error: Exception) -> None:
        if not self.done:
            on_error = self._on_error
            self._finish()
            on_error(error)

    def track(self, owed: dict[object, None]) -> None:
        """Stay in `owed` until answered, so that an actor's death can fail all that it still owes."""
        if not self.done:
            owed[self] = None
            self._watchers += (owed,)

    def _finish(self) -> None:
        self.done = True
        # The callbacks often lead back here, and a cycle would keep all that they hold until a collection.
        del self._on_value, self._on_error
        for owed in self._watchers:
            owed.pop(self, None)


class Future(Generic[R]):
    """A reply that a task waits for."""

    __slots__ = ("_arrived", "_error", "_value", "reply")

    def __init__(self) -> None:
        self._arrived = trio.Event()
        self._error: Exception | None = None
        self.reply: Reply[R] = Reply(self._set_value, self._set_error)

    async def wait(self) -> R:
        """Return the answer or raise its error. A cancellation does not take the request back."""
        await self._arrived.wait()
        if self._error is not None:
            raise self._error
        return self._value

    async def arrival(self) -> None:
        """Wait for the answer, whatever it is."""
        await self._arrived.wait()

    def _set_value(self, value: R) -> None:
        self._value = value
        self._arrived.set()

    def _set_error(self, error: Exception) -> None:
        self._error = error
        self._arrived.set()
