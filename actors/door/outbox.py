"""What waits to be sent on one connection. Only its one writer task touches the socket."""

from collections import deque

import trio

from stagedoor.protocol.codec import EncodedEvent, encode_events, encode_notification
from stagedoor.protocol.commands.chats import ChatsChanged
from stagedoor.protocol.limits import KIB, Limits
from stagedoor.protocol.shapes import ChatInfo
from stagedoor.runtime.sockets import Frame, Socket

# Under the frame limit that clients have by default.
_EVENT_FRAME_BYTES = 256 * KIB
_CHATS_PER_FRAME = 250
_BURST_BYTES = 32 * KIB


class Outbox:
    """Bounded in bytes: past a bound it cancels `scope`, and the client resumes from its last `seq`."""

    def __init__(self, limits: Limits, scope: trio.CancelScope) -> None:
        self.binary = False  # the encoding of the client's last frame
        self.overflowed = False
        self._limits = limits
        self._scope = scope
        self._items: deque[EncodedEvent | Frame] = deque()
        self._chats: dict[str, ChatInfo | None] = {}  # only the newest word on each is sent
        self._event_bytes = 0
        self._reply_bytes = 0
        self._filled = trio.lowlevel.ParkingLot()
        self._emptied = trio.lowlevel.ParkingLot()
        self._sending = False

    @property
    def half_full(self) -> bool:
        return self._event_bytes * 2 >= self._limits.outbox_bytes

    def add_reply(self, frame: bytes, binary: bool) -> None:
        if self._has_room(self._reply_bytes, self._limits.outbox_reply_bytes):
            self._reply_bytes += len(frame)
            self._items.append(Frame(frame, binary))

    def add_event(self, event: EncodedEvent) -> None:
        if self._has_room(self._event_bytes, self._limits.outbox_bytes):
            self._event_bytes += len(event.json)
            self._items.append(event)

    def add_chat(self, chat: str, info: ChatInfo | None) -> None:
        if self._has_room(len(self._chats), self._limits.live_chats):
            self._chats[chat] = info

    def hang_up(self) -> None:
        self._scope.cancel()

    async def emptied(self) -> None:
        """Wait until all that waits has been sent."""
        while self._items or self._sending:
            await self._emptied.park()

    async def write_to(self, socket: Socket) -> None:
        """Send for ever. Raises `PeerGone`, or `trio.TooSlowError` if the client stops reading."""
        while True:
            await (trio.lowlevel.checkpoint() if self._items or self._chats else self._filled.park())
            self._sending = True
            await socket.send(self._next_burst())
            self._sending = False
            if not self._items:
                self._emptied.unpark_all()

    def _has_room(self, used: int, limit: int) -> bool:
        if used > limit:
            self.overflowed = True
            self._scope.cancel()
        if self._filled:
            self._filled.unpark()
        return not self._scope.cancel_called

    def _next_burst(self) -> list[Frame]:
        frames: list[Frame] = []
        size = 0
        while self._items and size < _BURST_BYTES:
            frames.append(self._next_frame())
            size += len(frames[-1].data)
        if self._chats:
            frames.append(self._next_chats())
        return frames

    def _next_frame(self) -> Frame:
        items = self._items
        if isinstance(reply := items[0], Frame):
            items.popleft()
            self._reply_bytes -= len(reply.data)
            return reply
        events: list[EncodedEvent] = []
        size = 0
        while items and size < _EVENT_FRAME_BYTES and isinstance(event := items[0], EncodedEvent):
            items.popleft()
            events.append(event)
            size += len(event.json)
        self._event_bytes -= size
        return Frame(encode_events(events, self.binary), self.binary)

    def _next_chats(self) -> Frame:
        update = ChatsChanged()
        for chat in list(self._chats)[:_CHATS_PER_FRAME]:
            if info := self._chats.pop(chat):
                update.changed.append(info)
            else:
                update.deleted.append(chat)
        return Frame(encode_notification("chats", update, self.binary), self.binary)
