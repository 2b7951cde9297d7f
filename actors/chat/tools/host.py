"""A chat as an agent with tools of its own holds it. Its tasks call these methods."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any, TypeVar

from stagedoor.actors.agent.host import Bounds
from stagedoor.actors.change import Change
from stagedoor.actors.chat.conversation.controls import KnownControls
from stagedoor.actors.chat.conversation.history import SESSION_KEY
from stagedoor.actors.chat.conversation.queue import Queue
from stagedoor.actors.chat.review.offers import Offers
from stagedoor.actors.chat.step import Op
from stagedoor.actors.chat.tools.agent_op import HostedOp
from stagedoor.actors.chat.tools.draft_writes import against_real, goes_to_draft, put_in_draft
from stagedoor.actors.chat.tools.file_tools import FileTools
from stagedoor.actors.chat.tools.hosts import Client
from stagedoor.actors.chat.tools.network import behind_gate, has_gate, keep_links
from stagedoor.actors.draft.interface import View
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.files import Files
from stagedoor.actors.workspace.reads import Known
from stagedoor.protocol.events import Notice
from stagedoor.protocol.shapes import AgentCommand, AgentOption, Mode, Port
from stagedoor.runtime.reply import Reply
from stagedoor.runtime.sandbox.hosts import Host
from stagedoor.runtime.sandbox.processes import Launch

R = TypeVar("R")


class ChatHost:
    def __init__(self, offers: Offers, queue: Queue, controls: KnownControls, files: FileTools) -> None:
        self.services = offers.ports.services
        self._offers = offers
        self._ledger = offers.ledger
        self._ports = offers.ports
        self._queue = queue
        self._controls = controls
        self._files = files
        self._last_turn = ""

    def start(self, turn: str, id: str, tool: str, args: dict[str, Any]) -> HostedOp:
        self._last_turn = turn
        return HostedOp(self._offers, turn, id, tool, args)

    async def look(self, work: Callable[[Files], R]) -> R:
        return await self._ports.looked_in_draft(work)

    def note_read(self, path: str, digest: str) -> None:
        self._ports.resume(partial(self._files.remember, path, Known(digest)))

    async def open_view(self, access: Access) -> View | None:
        drafts = self.services.drafts
        return await drafts.open(self._ports.draft_key, "session", access) if drafts else None

    async def bounds(self) -> Bounds:
        mode = await self.mode()
        gated = mode == "sandboxed" and has_gate(self._offers)
        return Bounds(gated, credentials=not (gated or (mode == "auto" and self._ports.draft_key.is_on)))

    def gate(
        self,
        view: View,
        launch: Launch,
        hosts: Sequence[Host],
        rules: Sequence[str],
        tell: Callable[[str], None],
    ) -> AbstractAsyncContextManager[Launch]:
        client = Client(doing=self._doing, tell=tell, hosts=[*map(str, hosts), *rules])
        return behind_gate(self._offers, view, launch, client, [host for host in hosts if host.is_loopback])

    async def keep_links(self, view: View, listening: Callable[[], Awaitable[dict[int, str]]]) -> None:
        told: list[Port] = []

        def changed(links: list[Port]) -> None:
            for link in (link for link in links if link not in told):
                text = f"A command listens on port {link.port}. You reach it at {link.url}"
                self._ledger.emit(Notice(op=self._last_turn, kind="port", text=text))
            told[:] = links

        with suppress(Refusal):  # its view has gone
            await keep_links(self._ports, view, listening, changed)

    def _doing(self) -> tuple[Op, str] | None:
        """The gate cannot tell the agent from its commands, so all that runs is named."""
        ops = self._ledger.ops.values()
        turn = next((op for op in ops if op.tool == "turn"), None)
        if turn is None:
            return None
        running = [op for op in ops if op.parent == turn.id and op.state == "running"]
        commands = [str(op.args["command"]) for op in running if op.args.get("command")]
        return turn, "\n".join(commands) or f"{self._ledger.row.agent}, or what it left running"

    async def write_or_rebase(self, change: Change) -> Change | None:
        if not goes_to_draft(self._ports, change.path):
            return await against_real(self._ports, change) or change
        await put_in_draft(self._ports, change)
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
            self._ports.serve(reply, lambda store: store.record(chat, "chat", SESSION_KEY))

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
