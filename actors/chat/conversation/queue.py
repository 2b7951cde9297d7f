"""The messages that wait for a chat's agent, and the news that it has not yet heard."""

from msgspec import Struct, json, structs

from stagedoor.actors.chat.step import Ledger
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import QueueChanged
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Message
from stagedoor.protocol.text import shorten

_SHOWN_CHARS = 2000
_NEWS_CHARS = 256_000
_JOINED = "joined "


class Waiting(Struct, eq=False):
    """With route `queue` it waits for a turn of its own; with any other, for the agent's next step."""

    message: Message
    op: str  # the id of its turn, if it comes to start one


class _State(Struct, omit_defaults=True):
    entries: list[Waiting] = []
    paused: bool = False


class Queue:
    __slots__ = ("_ledger", "_news", "_state", "_stored_bytes", "joined")

    def __init__(self, ledger: Ledger, stored: dict[str, bytes]) -> None:
        self._ledger = ledger
        self._state = json.decode(stored["queue"], type=_State) if "queue" in stored else _State()
        self._stored_bytes = len(stored.get("queue", b""))
        self._news: list[str] = json.decode(stored["news"]) if "news" in stored else []
        # By the id that a message would have given to a turn of its own: the turn that took it instead.
        self.joined = {
            key.removeprefix(_JOINED): turn.decode()
            for key, turn in stored.items()
            if key.startswith(_JOINED)
        }

    @property
    def entries(self) -> list[Waiting]:
        return self._state.entries

    @property
    def paused(self) -> bool:
        return self._state.paused

    def shown(self) -> list[Message]:
        messages = (entry.message for entry in self.entries)
        return [structs.replace(message, text=shorten(message.text, _SHOWN_CHARS)) for message in messages]

    def find(self, id: str) -> Waiting:
        for entry in self.entries:
            if entry.message.id == id:
                return entry
        raise RpcError("unknown_entry", f"no message {id!r} waits in this chat; it may have been delivered")

    def of_turn(self, op: str) -> Waiting | None:
        return next((entry for entry in self.entries if entry.op == op), None)

    def urgent(self) -> list[Waiting]:
        return [entry for entry in self.entries if entry.message.route != "queue"]

    def check_room(self, limits: Limits) -> None:
        """Raise unless what waits may grow."""
        if self._stored_bytes >= limits.queue_bytes:
            raise RpcError("overloaded", f"{limits.queue_bytes} bytes of messages already wait (queue_bytes)")

    def add(self, entry: Waiting) -> None:
        self.entries.append(entry)
        self._changed()

    def extend(self, entry: Waiting, line: Message) -> None:
        first = entry.message
        shift = len(first.text) + 1
        moved = [
            structs.replace(each, span=each.span and (each.span[0] + shift, each.span[1] + shift))
            for each in line.attachments
        ]
        self._amend(entry, text=f"{first.text}\n{line.text}", attachments=first.attachments + moved)

    def edit(self, entry: Waiting, text: str, limits: Limits) -> None:
        """A pasted attachment follows its path to the new place, and goes if the path was taken out."""
        before, attachments = entry.message.text, []
        for each in entry.message.attachments:
            if each.span is None:
                attachments.append(each)
            elif (start := text.find(pasted := before[slice(*each.span)])) >= 0:
                attachments.append(structs.replace(each, span=(start, start + len(pasted))))
        if not text.strip() and not attachments:
            raise RpcError("invalid_params", "the message is empty; queue.remove takes it out")
        if len(text) > len(before):
            self.check_room(limits)
        self._amend(entry, text=text, attachments=attachments)

    def promote(self, entry: Waiting) -> None:
        self._amend(entry, route="steer")

    def remove(self, entries: list[Waiting]) -> None:
        if entries:
            self._state.entries = [entry for entry in self.entries if entry not in entries]
            self._changed()

    def join(self, entry: Waiting, turn: str) -> None:
        if entry.op != turn:
            self.joined[entry.op] = turn
            self._ledger.step.records["chat", _JOINED + entry.op] = turn.encode()

    def pause(self, *, steers_too: bool) -> None:
        """Keep what waits, and let none of it start a turn until a person says so."""
        for entry in self.urgent() if steers_too else ():
            entry.message = structs.replace(entry.message, route="queue")
        if len(self.entries) > len(self.urgent()):
            self._state.paused = True
            self._changed()

    def resume(self) -> None:
        if self.paused:
            self._state.paused = False
            self._changed()

    def tell_agent(self, news: str) -> None:
        if self._ledger.row.agent is None:
            return
        self._news.append(news)
        while len(self._news) > 1 and sum(map(len, self._news)) > _NEWS_CHARS:
            self._news.pop(0)
        self._ledger.step.records["chat", "news"] = json.encode(self._news)

    def take_news(self) -> list[str]:
        news, self._news = self._news, []
        if news:
            self._ledger.step.records["chat", "news"] = None
        return news

    def _amend(self, entry: Waiting, **fields: object) -> None:
        entry.message = structs.replace(entry.message, **fields)
        self._changed()

    def _changed(self) -> None:
        state = self._state
        state.paused = state.paused and len(state.entries) > len(self.urgent())
        stored = json.encode(state) if state.entries else b""
        self._stored_bytes = len(stored)
        self._ledger.step.records["chat", "queue"] = stored or None
        self._ledger.emit(QueueChanged(queue=self.shown(), paused=state.paused))
