"""One link after another to the same server, and which calls may cross from one to the next."""

import random
import ssl
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import trio
from msgspec import Raw, Struct, msgpack

from stagedoor.protocol.commands.base import Command
from stagedoor.protocol.commands.conversation import InputSend
from stagedoor.protocol.commands.server import ServerFacts, ServerInfo
from stagedoor.protocol.errors import RpcError
from stagedoor.ui.client.address import Address
from stagedoor.ui.client.errors import ConnectionFailed, OutcomeUnknown
from stagedoor.ui.client.link import Link, LinkLost
from stagedoor.ui.client.transport import CONNECT_SECONDS, Refused, explain, open_socket

R = TypeVar("R")

FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 2
CLOSE_SECONDS = 1
# A rotated token may reach the state folder a moment after the old one stopped working.
MAX_REFUSALS = 4

# A listener's topic is one of these, or ("chat", ID).
Topic = tuple[str, ...]
INBOX: Topic = ("inbox",)
CHAT_LIST: Topic = ("chats",)


class Listener(Protocol):
    def hear(self, message: Raw) -> None: ...

    def wake(self) -> None: ...


class EventHead(Struct):
    """What every event has, also one of a newer server."""

    chat: str
    seq: int
    type: str


class _Events(Struct):
    events: list[Raw]


def pause_seconds(failures: int) -> float:
    """Jittered, so that the clients of a restarted server do not all come at once."""
    longest = min(LONGEST_PAUSE_SECONDS, FIRST_PAUSE_SECONDS * 2.0 ** min(failures, 10))
    return random.uniform(longest / 2, longest)


class Connection:
    facts: ServerFacts
    address: Address

    def __init__(
        self,
        locate: Callable[[], Address],
        name: str,
        ssl_context: ssl.SSLContext | None,
        reconnect_seconds: float,
    ) -> None:
        self.locate = locate
        self.listeners: dict[Topic, set[Listener]] = {}
        self.current: Link | None = None
        self._name = name
        self._ssl_context = ssl_context
        self._reconnect_seconds = reconnect_seconds
        self._lost_at: float | None = None
        self._failures = 0
        self._given_up: ConnectionFailed | None = None
        self._changed = trio.Event()

    async def run(self) -> None:
        """Connect, and reconnect until it is time to give up. A first attempt that fails is the last."""
        refusals = 0
        while not self._given_up:
            failure = await self._attempt()
            refusals = refusals + 1 if isinstance(failure, Refused) else 0
            if (
                self._lost_at is None
                or refusals >= MAX_REFUSALS
                or trio.current_time() - self._lost_at >= self._reconnect_seconds
            ):
                self._give_up(failure)
            else:
                await trio.sleep(pause_seconds(self._failures))
                self._failures += 1

    async def link(self) -> Link:
        """The link of the moment; waits while there is none."""
        while True:
            if self._given_up:
                raise ConnectionFailed(str(self._given_up))
            if self.current and not self.current.closed.is_set():
                return self.current
            await self._changed.wait()

    async def call(self, command: Command[R]) -> R:
        in_doubt = False
        while True:
            try:
                link = await self.link()
            except ConnectionFailed as failure:
                if in_doubt and command.method in _REPEATABLE_WITH_EFFECT:
                    raise _unknown(command) from failure
                raise
            try:
                return await link.call(command)
            except LinkLost as lost:
                if lost.sent and not _safe_to_repeat(command):
                    raise _unknown(command) from None
                in_doubt |= lost.sent
            except RpcError as error:
                if error.code != "shutting_down":
                    raise
                await link.closed.wait()  # nothing was done, so the next server may be asked

    async def aclose(self) -> None:
        link = self.current
        self._give_up(ConnectionFailed("the client is closed"))
        if link:
            with trio.move_on_after(CLOSE_SECONDS):
                await link.aclose()

    async def _attempt(self) -> ConnectionFailed:
        """Open a link and serve it to its end. Returns why it ended."""
        try:
            self.address = address = self.locate()
        except ConnectionFailed as failure:
            return failure
        try:
            async with (
                open_socket(address, self._name, self._ssl_context) as socket,
                trio.open_nursery() as nursery,
            ):
                link = Link(socket, self._dispatch)
                nursery.start_soon(link.run)
                with trio.fail_after(CONNECT_SECONDS):
                    self.facts = await link.call(ServerInfo())
                link.limits = self.facts.limits
                nursery.start_soon(link.keep_alive)
                self._set_current(link)
                await link.closed.wait()
                nursery.cancel_scope.cancel()
        except Exception as error:  # whatever a peer or a library throws, it ends only this link
            return explain(error, address)
        finally:
            if self.current:
                self._lost_at, self._failures = trio.current_time(), 0
                self._set_current(None)
        return ConnectionFailed(f"{address.url} closed the connection")

    def _give_up(self, failure: ConnectionFailed) -> None:
        self._given_up = self._given_up or failure
        self._set_current(None)

    def _set_current(self, link: Link | None) -> None:
        self.current = link
        self._changed.set()
        self._changed = trio.Event()
        for listeners in self.listeners.values():
            for listener in listeners:
                listener.wake()

    def _dispatch(self, method: str, params: Raw) -> None:
        if method == "chats":
            self._tell(CHAT_LIST, params)
        elif method == "events":
            for event in msgpack.decode(params, type=_Events).events:
                head = msgpack.decode(event, type=EventHead)
                self._tell(("chat", head.chat), event)
                if head.type in ("pending_added", "pending_resolved"):
                    self._tell(INBOX, event)

    def _tell(self, topic: Topic, message: Raw) -> None:
        for listener in self.listeners.get(topic, ()):
            listener.hear(message)
            listener.wake()


# These may be sent twice, but a caller who never hears back cannot assume that nothing happened.
_REPEATABLE_WITH_EFFECT = frozenset({"tool.call", "input.send", "op.cancel", "job.stop"})


def _safe_to_repeat(command: Command[Any]) -> bool:
    return command.repeatable or (isinstance(command, InputSend) and command.id is not None)


def _unknown(command: Command[Any]) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"outcome unknown: the connection broke during {command.method}, which may or may not have been done"
    )
