"""Who watches what, and the inbox. The journal feeds this with each step that it has committed."""

from collections.abc import Callable

from stagedoor.actors.door.outbox import Outbox
from stagedoor.actors.journal.rows import Entry
from stagedoor.protocol.codec import encode_notification
from stagedoor.protocol.commands.chats import ChatsChanged
from stagedoor.protocol.commands.server import WorkspaceInfo
from stagedoor.protocol.events import PendingAdded, PendingResolved
from stagedoor.protocol.shapes import Pending


class Watch:
    """One connection's place in one chat. It is sent the event after `cursor`, and no other."""

    __slots__ = ("catch_up", "catching_up", "chat", "cursor", "head", "inbox_seq", "outbox")

    def __init__(
        self, chat: str, outbox: Outbox, cursor: int, head: int, catch_up: Callable[["Watch"], None]
    ) -> None:
        self.chat = chat
        self.outbox = outbox
        self.cursor = cursor
        self.head = head  # the chat's last published event
        self.catch_up = catch_up  # starts to read what lies between from the journal
        self.catching_up = False
        self.inbox_seq = 0  # the last event for which the connection's inbox relies on this watch


class Watchers:
    def __init__(self) -> None:
        self.inbox: dict[str, Pending] = {}
        self.of_inbox: set[Outbox] = set()
        self.of_list: set[Outbox] = set()
        self._of_chat: dict[str, dict[Outbox, Watch]] = {}
        self._by_outbox: dict[Outbox, set[str]] = {}

    def count(self, outbox: Outbox) -> int:
        return len(self._by_outbox.get(outbox, ()))

    def current(self, watch: Watch) -> bool:
        return self._of_chat.get(watch.chat, {}).get(watch.outbox) is watch

    def watch(self, watch: Watch) -> None:
        self.unwatch(watch.chat, watch.outbox)
        self._of_chat.setdefault(watch.chat, {})[watch.outbox] = watch
        self._by_outbox.setdefault(watch.outbox, set()).add(watch.chat)
        if watch.cursor < watch.head:
            watch.catch_up(watch)

    def unwatch(self, chat: str, outbox: Outbox) -> None:
        watches = self._of_chat.get(chat, {})
        if watch := watches.pop(outbox, None):
            if watch.cursor < watch.inbox_seq:
                outbox.hang_up()  # better no connection than a gap in its inbox
            self._by_outbox[outbox].remove(chat)
            if not watches:
                del self._of_chat[chat]

    def forget(self, outbox: Outbox) -> None:
        for chat in list(self._by_outbox.get(outbox, ())):
            self.unwatch(chat, outbox)
        self._by_outbox.pop(outbox, None)
        self.of_inbox.discard(outbox)
        self.of_list.discard(outbox)

    def publish(self, entry: Entry) -> None:
        chat, erased = entry.chat.id, entry.step.erase
        watches = self._of_chat.get(chat, {})
        for watch in watches.values() if entry.encoded else ():
            watch.head = entry.encoded[-1].seq
            if not watch.catching_up and watch.cursor + 1 == entry.encoded[0].seq:
                watch.cursor = watch.head
                for encoded in entry.encoded:
                    watch.outbox.add_event(encoded)
            elif erased:  # the events between are gone with the chat
                watch.outbox.add_event(entry.encoded[-1])
            elif not watch.catching_up:
                watch.catch_up(watch)
        for event, encoded in zip(entry.step.events, entry.encoded, strict=True):
            if isinstance(event, PendingAdded) and event.pending.chat == chat:
                self.inbox[event.pending.id] = event.pending
            elif isinstance(event, PendingResolved) and self._is_own(chat, event.id):
                del self.inbox[event.id]
            else:
                continue
            for outbox in self.of_inbox:
                if outbox in watches:
                    watches[outbox].inbox_seq = encoded.seq
                else:
                    outbox.add_event(encoded)
        if self.of_list and (entry.listing_changed or erased):
            info = None if erased else entry.chat.info()
            for outbox in self.of_list:
                outbox.add_chat(chat, info)
        for outbox in list(watches) if erased else ():
            self.unwatch(chat, outbox)

    def publish_workspaces(self, served: list[WorkspaceInfo]) -> None:
        for outbox in self.of_list:
            notification = encode_notification("chats", ChatsChanged(workspaces=served), outbox.binary)
            outbox.add_reply(notification, outbox.binary)

    def _is_own(self, chat: str, pending: str) -> bool:
        """A parent repeats its children's events, and the inbox takes each once."""
        return pending in self.inbox and self.inbox[pending].chat == chat
