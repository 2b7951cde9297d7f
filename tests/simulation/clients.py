"""Clients on sockets in memory. They speak the wire in dicts, and note all that they are told."""

import math
from dataclasses import dataclass

import trio
from msgspec import json, msgpack

from stagedoor.runtime.sockets import PeerGone


class MemorySocket:
    def __init__(self, deliver):
        self.closed = False
        self.stalled_until = -math.inf
        self._deliver = deliver
        self._sender, self._frames = trio.open_memory_channel(math.inf)

    def put(self, frame):
        self._sender.send_nowait(frame)

    def close(self):
        """Frames on their way to the server still arrive, and none comes back."""
        self.closed = True
        self._sender.close()

    async def receive(self):
        try:
            return await self._frames.receive()
        except trio.EndOfChannel:
            raise PeerGone from None

    async def send(self, frames):
        if self.stalled_until > trio.current_time():
            await trio.sleep_until(self.stalled_until)
        for data, binary in frames:
            if self.closed:
                raise PeerGone
            self._deliver((msgpack if binary else json).decode(data))


@dataclass
class Call:
    method: str
    params: dict
    socket: MemorySocket
    sent_tick: int
    answers: int = 0
    answered_tick: int | None = None
    result: dict | None = None
    error: str | None = None


class Client:
    """Makes calls, and watches every chat. It resumes each from the last event that it saw."""

    def __init__(self, name, record, *, binary=False):
        self.name = name
        self.socket = None
        self.seen = {}  # (tick, event) by chat
        self._record = record
        self._binary = binary
        self._watches = {}

    @property
    def connected(self):
        return self.socket is not None and not self.socket.closed

    def connect(self, life):
        if not self.connected:
            socket = MemorySocket(self._receive)
            if not life.accept(self.name, socket):
                return
            self._record.reached["reconnect"] += self.socket is not None
            self.socket, self._watches = socket, {}
        self.subscribe()

    @property
    def watches_all(self):
        return self.connected and all(
            chat in self._watches and self._watches[chat].result for chat in self._record.chats
        )

    def subscribe(self):
        for chat in self._record.chats:
            if chat not in self._watches or self._watches[chat].error:
                seen = self.seen.setdefault(chat, [])
                self._watches[chat] = self.call("chat.watch", chat=chat, after=len(seen))

    def call(self, method, /, **params):
        if not self.connected:
            return None
        record = self._record
        record.calls.append(Call(method, params, self.socket, record.tick()))
        message = {"jsonrpc": "2.0", "id": len(record.calls) - 1, "method": method, "params": params}
        self.socket.put(msgpack.encode(message) if self._binary else json.encode(message).decode())
        return record.calls[-1]

    def _receive(self, message):
        if "id" not in message:
            for event in message["params"]["events"]:
                self._event(event)
            return
        call = self._record.calls[message["id"]]
        call.answers += 1
        call.answered_tick = self._record.tick()
        call.result = message.get("result")
        call.error = message["error"]["data"]["code"] if "error" in message else None
        self._answered(call)

    def _event(self, event):
        self.seen[event["chat"]].append((self._record.tick(), event))

    def _answered(self, call):
        pass


class InboxClient(Client):
    """Keeps the list of all that waits, from a snapshot and events. It may open a chat beside that."""

    def __init__(self, name, record):
        super().__init__(name, record)
        self.shown = []
        self._known_up_to = {}  # a replay repeats what the inbox has told

    def subscribe(self):
        if not self._watches:
            self._watches["inbox"] = self.call("inbox.watch")

    def _answered(self, call):
        if call.method == "inbox.watch":
            self.shown = [pending["id"] for pending in call.result["pending"]]
        elif call.method == "chat.watch" and call.result:
            self._known_up_to[call.params["chat"]] = call.result["seq"]

    def _event(self, event):
        chat = event["chat"]
        if event["seq"] <= self._known_up_to.get(chat, 0):
            return
        if event["type"] == "pending_added" and event["pending"]["chat"] == chat:
            self.shown.append(event["pending"]["id"])
        elif event["type"] == "pending_resolved" and self._record.pendings[event["id"]]["chat"] == chat:
            self.shown.remove(event["id"])
