"""A chat as an agent with tools of its own holds it. Its tasks call these methods."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from stagedoor.actors.change import Change
from stagedoor.actors.chat.conversation.controls import KnownControls
from stagedoor.actors.chat.conversation.history import SESSION_KEY
from stagedoor.actors.chat.conversation.queue import Queue
from stagedoor.actors.chat.review.offers import Offers
from stagedoor.actors.chat.tools.agent_op import HostedOp
from stagedoor.actors.chat.tools.draft_writes import against_real, goes_to_draft
from stagedoor.actors.draft.interface import View
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.files import Files
from stagedoor.protocol.shapes import AgentCommand, AgentOption, Mode
from stagedoor.runtime.reply import Reply

R = TypeVar("R")


class ChatHost:
    def __init__(self, offers: Offers, queue: Queue, controls: KnownControls) -> None:
        self.services = offers.ports.services
        self._offers = offers
        self._ledger = offers.ledger
        self._ports = offers.ports
        self._queue = queue
        self._controls = controls

    def start(self, turn: str, id: str, tool: str, args: dict[str, Any]) -> HostedOp:
        return HostedOp(self._offers, turn, id, tool, args)

    async def look(self, work: Callable[[Files], R]) -> R:
        return await self._ports.looked_in_draft(work)

    async def open_view(self, access: Access) -> View | None:
        drafts = self.services.drafts
        return await drafts.open(self._ports.draft_key, "session", access) if drafts else None

    async def write_or_rebase(self, change: Change) -> Change | None:
        if not goes_to_draft(self._ports, change.path):
            return await against_real(self._ports, change) or change
        if not await self._ports.in_draft(lambda draft: draft.write(change)):
            raise Refusal("stale_read", f"{change.path} has just changed. Read it again.")
        return None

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
            self._ports.serve(reply, lambda store: store.records(chat, "chat", SESSION_KEY).get(SESSION_KEY))

        stored = await self._ports.ask(look_up)
        return None if stored is None else stored.decode()

    def store_session(self, id: str) -> None:
        self._ports.resume(lambda: self._ledger.step.records.update({("chat", SESSION_KEY): id.encode()}))

    async def options(self) -> tuple[list[AgentOption], dict[str, str]]:
        def look_up(reply: Reply[tuple[list[AgentOption], dict[str, str]]]) -> None:
            shown = self._controls.shown
            reply.send((shown.options if shown else [], self._ledger.row.options))

        return await self._ports.ask(look_up)

    def show_options(self, options: list[AgentOption]) -> None:
        self._ports.resume(partial(self._controls.show_options, options))

    def show_commands(self, commands: list[AgentCommand]) -> None:
        self._ports.resume(partial(self._controls.show_commands, commands))
