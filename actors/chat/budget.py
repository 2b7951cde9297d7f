"""The budget of pending changes that all chats share."""

from collections.abc import Callable

from stagedoor.protocol.limits import Limits
from stagedoor.runtime.quota import Quota, Taker


class Budget:
    """Owned by the chats' supervisor. Each life of a chat draws on it through an `Account`."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.count = Quota(limits.pending_total)
        self.bytes = Quota(limits.pending_bytes)
        self.waiting: dict[Account, Callable[[], None]] = {}


class Account:
    __slots__ = ("_budget", "_bytes", "_count", "_taker")

    def __init__(self, budget: Budget, taker: Taker) -> None:
        self._budget = budget
        self._taker = taker
        self._count = 0
        self._bytes = 0

    def shortage(self, size: int, count: int = 1) -> str | None:
        """Why there is no room for `count` more approvals of `size` bytes in all, if there is none."""
        budget, limits = self._budget, self._budget.limits
        count = min(count, limits.pending_per_chat, limits.pending_total)  # a move cannot be split
        if self._count + count > limits.pending_per_chat:
            return f"this chat already holds {limits.pending_per_chat} approvals (pending_per_chat)"
        if not budget.count.has_room(count):
            return f"the server already holds {limits.pending_total} approvals (pending_total)"
        if not budget.bytes.has_room(size):
            return f"the server may hold only {limits.pending_bytes} bytes of changes (pending_bytes)"
        if not budget.count.admits(self._taker, count):
            return f"the last of {limits.pending_total} approvals are kept for other chats (pending_total)"
        if not budget.bytes.admits(self._taker, size):
            return f"the last of {limits.pending_bytes} bytes are kept for other chats (pending_bytes)"
        return None

    def take(self, size: int) -> None:
        self._add(1, size)

    def give_back(self, size: int) -> None:
        self._add(-1, -size)

    def when_freed(self, callback: Callable[[], None]) -> None:
        """Call back once, when any chat next gives something back."""
        self._budget.waiting[self] = callback

    def close(self) -> None:
        self._budget.waiting.pop(self, None)
        self._add(-self._count, -self._bytes)

    def _add(self, count: int, size: int) -> None:
        budget = self._budget
        self._count += count
        self._bytes += size
        budget.count.add(self._taker, count)
        budget.bytes.add(self._taker, size)
        if count < 0 and budget.waiting:
            waiting, budget.waiting = budget.waiting, {}
            for callback in waiting.values():
                callback()
