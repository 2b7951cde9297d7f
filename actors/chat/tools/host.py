"""A chat as an agent with tools of its own holds it. Its tasks call these methods."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from stagedoor.actors.chat.conversation.queue import Queue
from stagedoor.actors.chat.review.offers import Offers
from stagedoor.actors.chat.tools.agent_op import HostedOp
from stagedoor.actors.workspace.files import Files
from stagedoor.protocol.shapes import Mode
from stagedoor.runtime.reply import Reply

R = TypeVar("R")

_SESSION_KEY = "session"


class ChatHost:
    def __init__(self, offers: Offers, queue: Queue) -> None:
        self.services = offers.ports.services
        self._offers = offers
        self._ledger = offers.ledger
        self._ports = offers.ports
        self._queue = queue

    def start(self, turn: str, id: str, tool: str, args: dict[str, Any]) -> HostedOp:
        return HostedOp(self._offers, turn, id, tool, args)

    async def look(self, work: Callable[[Files], R]) -> R:
        return await self._ports.looked(work)

    async def mode(self) -> Mode:
        return await self._ports.ask(lambda reply: reply.send(self._ledger.row.mode))

    async def caught_up(self) -> None:
        """Return once all that was reported so far is stored."""
        await self._ports.ask(lambda reply: self._ledger.send(reply, None))

    def tell_agent(self, news: str) -> None:
        """Keep it for the agent's next input."""
        self._ports.resume(partial(self._queue.tell_agent, news))

    async def stored_session(self) -> str | None:
        chat = self._ledger.row.id

        def look_up(reply: Reply[bytes | None]) -> None:
            self._ports.serve(
                reply, lambda store: store.records(chat, "chat", _SESSION_KEY).get(_SESSION_KEY)
            )

        stored = await self._ports.ask(look_up)
        return stored.decode() if stored else None

    def store_session(self, id: str) -> None:
        self._ports.resume(lambda: self._ledger.step.records.update({("chat", _SESSION_KEY): id.encode()}))
