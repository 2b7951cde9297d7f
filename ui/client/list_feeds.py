"""The inbox and the chat list.

These are sets, not histories. Each item is the difference between what the reader has seen and what is
true now, so a slow reader or a reconnect costs no memory and repeats nothing.
"""

from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import Raw, msgpack

from stagedoor.protocol.commands.chats import ChatList, ChatsChanged, ChatsUnwatch, ChatsWatch
from stagedoor.protocol.commands.review import InboxUnwatch, InboxWatch
from stagedoor.protocol.events import PendingAdded, PendingResolved
from stagedoor.protocol.shapes import ChatInfo, Pending
from stagedoor.ui.client.connection import CHAT_LIST, INBOX, Connection
from stagedoor.ui.client.feed import Feed
from stagedoor.ui.client.link import Link

_decode_change = msgpack.Decoder(PendingAdded | PendingResolved).decode


@dataclass(frozen=True)
class InboxChange:
    added: list[Pending]
    removed: list[Pending]


class InboxFeed(Feed[InboxChange]):
    """`pending` is what waits, by id and oldest first, as of the last item read."""

    pending: dict[str, Pending]

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, INBOX, InboxUnwatch())
        self._now: dict[str, Pending] = {}
        self._resolved_meanwhile: set[str] | None = None

    def hear(self, message: Raw) -> None:
        with suppress(msgspec.ValidationError):
            event = _decode_change(message)
            if isinstance(event, PendingResolved):
                self._now.pop(event.id, None)
                if self._resolved_meanwhile is not None:
                    self._resolved_meanwhile.add(event.id)
            elif event.chat == event.pending.chat:  # not the echo in a watched parent chat
                self._now[event.pending.id] = event.pending

    async def _subscribe(self, link: Link) -> None:
        self._now = {}
        resolved = self._resolved_meanwhile = set()
        try:
            listed = (await link.call(InboxWatch())).pending
        finally:
            self._resolved_meanwhile = None
        self._now = {item.id: item for item in listed if item.id not in resolved} | self._now

    def _begin(self) -> None:
        self.pending = dict(self._now)

    def _take(self) -> InboxChange | None:
        if self._link is None or self._now.keys() == self.pending.keys():
            return None
        seen, self.pending = self.pending, dict(self._now)
        return InboxChange(
            added=[item for item in self.pending.values() if item.id not in seen],
            removed=[item for item in seen.values() if item.id not in self.pending],
        )


class ChatListFeed(Feed[ChatsChanged]):
    """`chats` is every chat, by id, as of the last item read."""

    chats: dict[str, ChatInfo]

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, CHAT_LIST, ChatsUnwatch())
        self.chats = {}
        self._unread: dict[str, ChatInfo | None] = {}  # None: deleted

    def hear(self, message: Raw) -> None:
        with suppress(msgspec.ValidationError):
            change = msgpack.decode(message, type=ChatsChanged)
            self._unread |= {info.chat: info for info in change.changed}
            for chat in change.deleted:
                if self._link and chat not in self.chats:
                    self._unread.pop(chat, None)
                else:
                    self._unread[chat] = None

    async def _subscribe(self, link: Link) -> None:
        self._unread = {}
        listed: dict[str, ChatInfo | None] = dict.fromkeys(self.chats)
        page = await link.call(ChatsWatch())
        while True:
            listed |= {info.chat: info for info in page.chats}
            if page.next is None:
                break
            page = await link.call(ChatList(cursor=page.next))
        self._unread = listed | self._unread

    def _begin(self) -> None:
        self._take()

    def _take(self) -> ChatsChanged | None:
        if self._link is None:
            return None
        unread, self._unread = self._unread, {}
        changed = [info for info in unread.values() if info and info != self.chats.get(info.chat)]
        deleted = [chat for chat, info in unread.items() if info is None and chat in self.chats]
        for chat in deleted:
            del self.chats[chat]
        self.chats |= {info.chat: info for info in changed}
        return ChatsChanged(changed=changed, deleted=deleted) if changed or deleted else None
