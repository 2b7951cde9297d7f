"""A chat's events, once and in order.

Live events wait in a bounded buffer. Whatever the buffer lacks, because the reader is slow or the
connection was down, is fetched from the stored history when the reader gets there.
"""

from collections import deque
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw, msgpack

from stagedoor.protocol.commands.chats import ChatEvents, ChatUnwatch, ChatWatch, Snapshot
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import ChatDeleted, Event
from stagedoor.protocol.limits import MIB
from stagedoor.ui.client.connection import Connection, EventHead
from stagedoor.ui.client.feed import Feed
from stagedoor.ui.client.link import Link

BUFFER_BYTES = 1 * MIB

_decode_event = msgpack.Decoder(Event).decode


@dataclass(frozen=True)
class HistoryGone:
    """Events that were still to come are no longer kept. The feed goes on from this fresh snapshot."""

    snapshot: Snapshot


class ChatFeed(Feed[Event | HistoryGone]):
    """`snapshot` is the chat when the watch began. `seq` is that of the last event read."""

    snapshot: Snapshot
    seq: int

    def __init__(self, connection: Connection, chat: str, after: int | None) -> None:
        super().__init__(connection, ("chat", chat), ChatUnwatch(chat=chat))
        self._chat = chat
        self._after = after
        self._newest = 0
        self._live: deque[tuple[int, bytes]] = deque()
        self._live_bytes = 0
        self._fetched: deque[dict[str, Any]] = deque()
        self._gap = False
        self._deleted = False

    def hear(self, message: Raw) -> None:
        seq = msgpack.decode(message, type=EventHead).seq
        self._newest = max(self._newest, seq)
        if self._live_bytes < BUFFER_BYTES:
            self._live.append((seq, bytes(message)))
            self._live_bytes += len(message)

    async def _subscribe(self, link: Link) -> None:
        self._latest = await link.call(ChatWatch(chat=self._chat))
        # The server keeps one watch of a chat for a connection, and has just moved it on for all feeds.
        for feed in self._connection.listeners.get(self._topic, ()):
            if isinstance(feed, ChatFeed):
                feed._newest = max(feed._newest, self._latest.seq)
                feed.wake()

    def _begin(self) -> None:
        self.snapshot = self._latest
        self.seq = self.snapshot.seq if self._after is None else self._after
        self._gap = self.seq > self.snapshot.seq

    def _take(self) -> Event | HistoryGone | None:
        if self._gap and self._link:
            self._gap, self.seq = False, self._latest.seq
            return HistoryGone(self._latest)
        while (stored := self._next_stored()) is not None:
            self.seq += 1
            try:
                event: Event = (
                    _decode_event(stored) if isinstance(stored, bytes) else msgspec.convert(stored, Event)
                )
            except msgspec.ValidationError:
                continue  # an event of a newer server
            if isinstance(event, ChatDeleted):
                self._leave()
            return event
        if self._deleted:
            self._leave()
            return ChatDeleted(chat=self._chat, seq=self.seq + 1)
        return None

    def _next_stored(self) -> bytes | dict[str, Any] | None:
        if self._fetched:
            return self._fetched.popleft()
        while self._live and self._live[0][0] <= self.seq + 1:
            seq, data = self._live.popleft()
            self._live_bytes -= len(data)
            if seq == self.seq + 1:
                return data
        return None

    async def _wait(self) -> None:
        if self.seq >= self._newest:
            return await super()._wait()
        try:
            await self._persist(self._fetch)
        except RpcError as error:
            self._accept(error)

    async def _resume(self) -> None:
        try:
            await super()._resume()
        except RpcError as error:
            return self._accept(error)
        if self._latest.seq < self.seq:  # the server's state was put back to an older one
            self._gap, self._newest = True, self._latest.seq

    async def _fetch(self, link: Link) -> None:
        events = (await link.call(ChatEvents(chat=self._chat, after=self.seq))).events
        if not events or events[0]["seq"] != self.seq + 1:
            raise RpcError("history_gone", "the next event is not kept")
        self._fetched.extend(events)

    def _accept(self, error: RpcError) -> None:
        if error.code == "unknown_chat":
            self._deleted = True
        elif error.code == "history_gone":
            self._gap, self._link = True, None
        else:
            raise error
