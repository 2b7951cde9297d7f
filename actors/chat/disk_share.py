"""The last room on the state's disk, which no chat or client may use up a little at a time."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from stagedoor.actors.draft.interface import Drafts
from stagedoor.actors.draft.space import Disk
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.limits import MIB
from stagedoor.runtime.quota import Taker

_LOOK_SECONDS = 0.01


class DiskShare:
    """While the disk is low, a chat may add a quarter of its margin, to the journal and its draft together.

    Each wider group that it counts in may add a quarter more. The count ends when the disk has room again.
    """

    def __init__(self, look: Callable[[], Disk], drafts: Drafts | None) -> None:
        self._look = look
        self._drafts = drafts
        self._disk = Disk(0, 0)
        self._next_look = 0.0
        self._added: Counter[str] = Counter()  # by chat, and by group
        self._draft_sizes: dict[str, int] = {}  # as last charged

    def check(self, taker: Taker) -> None:
        """Raise unless it may start new work."""
        if (now := time.monotonic()) >= self._next_look or self._disk.is_low:
            self._next_look = now + _LOOK_SECONDS
            with suppress(OSError):
                self._disk = self._look()
        if not self._disk.is_low:
            self._added.clear()
            return self._draft_sizes.clear()
        self.charge(taker, 0)
        for quarters, name in enumerate((taker.chat, *reversed(taker.groups)), start=1):
            if self._added[name] > self._disk.margin * quarters // 4:
                raise RpcError(
                    "overloaded",
                    f"the last {self._disk.margin // MIB} MiB on the disk of Stagedoor's state are kept for "
                    "other chats; free some space, discard a draft, or delete a chat",
                )

    def charge(self, taker: Taker, size: int) -> None:
        """For so many bytes stored, and for what its draft has grown or shrunk since the last charge."""
        if not self._disk.is_low:
            return
        chat, drafts = taker.chat, self._drafts
        # A draft from before this start may not have been counted yet.
        if drafts and (now := drafts.sizes.get(chat, None if drafts.exists(chat) else 0)) is not None:
            size += now - self._draft_sizes.get(chat, now)
            self._draft_sizes[chat] = now
        self._added.update(dict.fromkeys((chat, *taker.groups), size))

    def forget(self, taker: Taker) -> None:
        """The chat is deleted."""
        self._draft_sizes.pop(taker.chat, None)
        if added := self._added.pop(taker.chat, 0):
            self._added.subtract(dict.fromkeys(taker.groups, added))
