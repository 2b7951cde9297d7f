"""A limit that all chats share, and that none of them can use up."""

from typing import NamedTuple

_KEPT_FRACTION = 16
_SMALLEST_SHARED = 4


class Taker(NamedTuple):
    """Who takes: a chat with its children, and the wider groups that it counts in, such as a token."""

    chat: str
    groups: tuple[str, ...] = ()


class Quota:
    """A chat or a group that would hold over half of the limit must leave a sixteenth of it free.

    These add up, so a chat that is stopped leaves room for its own group, and the group for the rest.
    """

    __slots__ = ("_by_group", "_kept", "by_chat", "limit", "used")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self.by_chat: dict[str, int] = {}
        self._by_group: dict[str, int] = {}
        self._kept = max(limit // _KEPT_FRACTION, 1) if limit >= _SMALLEST_SHARED else 0

    def has_room(self, amount: int = 1) -> bool:
        return self.used + amount <= self.limit

    def admits(self, taker: Taker, amount: int = 1) -> bool:
        """Whoever holds nothing may take what is free, or else a large amount would never fit."""
        free = self.limit - self.used - amount
        if free * 2 >= self.limit:
            return True
        held = [self.by_chat.get(taker.chat, 0), *(self._by_group.get(name, 0) for name in taker.groups)]
        return free >= self._kept * sum(each > 0 and (each + amount) * 2 > self.limit for each in held)

    def add(self, taker: Taker, amount: int) -> None:
        """Take, or with a negative amount give back."""
        self.used += amount
        _add(self.by_chat, taker.chat, amount)
        for name in taker.groups:
            _add(self._by_group, name, amount)


def _add(amounts: dict[str, int], name: str, amount: int) -> None:
    total = amounts.pop(name, 0) + amount
    assert total >= 0
    if total:
        amounts[name] = total
