"""A chat's agent: made for its first turn, given its surroundings, and stopped with all its tasks."""

import logging
import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast

import trio

from stagedoor.actors.agent.host import Host
from stagedoor.actors.agent.interface import Adjustable, Agent, OptionRefused, Surroundings, TurnFailed
from stagedoor.actors.agent.settings import provider_limits
from stagedoor.actors.chat.conversation import store
from stagedoor.actors.chat.conversation.attachments import MAX_SOURCE_BYTES, prepare
from stagedoor.actors.chat.conversation.content import SNIFF_BYTES, starts_as_media
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.workspace.changes import Reading, Refusal
from stagedoor.actors.workspace.files import Files
from stagedoor.actors.workspace.text.encoding import digest
from stagedoor.protocol.commands.conversation import Attach
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.shapes import Attachment
from stagedoor.protocol.tools import ReadFile
from stagedoor.runtime.reply import Reply

log = logging.getLogger(__name__)

_INSTRUCTIONS = (ReadFile(path="AGENTS.md"), ReadFile(path="CLAUDE.md"))


class ResidentAgent:
    __slots__ = ("_host", "_opening", "_ports", "_resident", "_row", "agent")

    def __init__(self, ledger: Ledger, ports: Ports, host: Callable[[], Host]) -> None:
        self._row = row = ledger.row
        self._ports = ports
        self._host = host
        self._resident: tuple[trio.Nursery, trio.Event] | None = None
        self._opening = trio.Lock()
        surroundings = Surroundings(
            chat=row.id,
            root=row.root,
            draft=row.draft is not None,
            may_delegate=row.depth < ports.limits.child_depth,
            nursery=self._nursery,
            instructions=self._instructions,
            attachment_data=self._attachment_data,
            attach=self._attach,
            attach_file=self._attach_file,
            host=host,
        )
        self.agent: Agent = ports.services.agents.make(row.agent or "", surroundings)

    @property
    def has_tasks(self) -> bool:
        return bool(self._resident and self._resident[0].child_tasks)

    def adjust(self, change: tuple[str, str] | None, reply: Reply[None]) -> None:
        """Have the agent tell its controls, with an option set to a value."""
        agent = self.agent
        if not isinstance(agent, Adjustable):
            return reply.fail(RpcError("option_refused", "this chat's agent has no options"))

        async def adjust() -> None:
            try:
                await agent.adjust(change)
                reply.send(None)
            except OptionRefused as refusal:
                reply.fail(RpcError("option_refused", str(refusal)))
            except TurnFailed as failure:
                reply.fail(RpcError("agent_failed", failure.text))
            except Exception as error:
                log.exception("an agent crashed", extra={"chat": self._row.id})
                reply.fail(RpcError("internal", f"the agent crashed ({type(error).__name__}); see the log"))
            finally:
                reply.fail(RpcError("agent_failed", "the agent was stopped"))

        self._start_soon(adjust)

    def follow_mode(self) -> None:
        if isinstance(self.agent, Adjustable):
            self._start_soon(self.agent.follow_mode)

    def _start_soon(self, task: Callable[[], Awaitable[None]]) -> None:
        """As a task of the agent's, so that neither a delete nor a shutdown waits for a slow agent."""

        async def start() -> None:
            (await self._nursery()).start_soon(task)

        self._ports.spawn(start)

    async def stop(self) -> None:
        if self._resident:
            nursery, ended = self._resident
            nursery.cancel_scope.cancel()
            await ended.wait()

    async def _nursery(self) -> trio.Nursery:
        """Opened on demand, since it takes a task, and most chats have no use for it."""
        with trio.CancelScope(shield=True):
            async with self._opening:
                if self._resident is None:
                    ended = trio.Event()
                    nursery = await self._ports.start_resident(partial(_hold_nursery, ended))
                    self._resident = cast(trio.Nursery, nursery), ended
        assert self._resident is not None
        return self._resident[0]

    async def _instructions(self) -> str | None:
        try:
            reading = await self._host().look(_read_instructions)
        except Refusal:
            return None
        return reading.text if reading else None

    @property
    def _store(self) -> str:
        return self._ports.services.attachments_of(self._row.id)

    async def _attachment_data(self, attachment: Attachment) -> bytes | None:
        return await self._ports.services.offload(partial(store.load, self._store, attachment), abandon=True)

    async def _attach_file(self, spelled: str) -> Attachment | None:
        """A file that cannot be read is left to `read_file`, which says why."""
        look = self._host().look
        try:
            _, start = await look(lambda files: files.read_start(spelled, SNIFF_BYTES))
            if not starts_as_media(start):
                return None
            path, data = await look(lambda files: files.read_start(spelled, MAX_SOURCE_BYTES + 1))
        except Refusal:
            return None
        if attachment := await self._attach(os.path.basename(path), data):
            attachment.source, attachment.path = "path", path
            self._host().note_read(
                path, await self._ports.services.offload(partial(digest, data), abandon=True)
            )
        return attachment

    async def _attach(self, name: str, data: bytes) -> Attachment | None:
        if not starts_as_media(data) or len(data) > MAX_SOURCE_BYTES:
            return None
        services, row = self._ports.services, self._row
        limits = provider_limits(services.limits, services.agents.settings.get(row.agent or ""))
        attach = [Attach(name=name, data=data)]
        work = partial(prepare, "", attach, root=row.root, hidden=(), limits=limits, store=self._store)
        async with services.attachment_slots:
            return (await services.offload(work, abandon=True)).attachments[0]


async def _hold_nursery(ended: trio.Event, task_status: trio.TaskStatus[trio.Nursery]) -> None:
    try:
        async with trio.open_nursery() as nursery:
            task_status.started(nursery)
            await trio.sleep_forever()
    finally:
        ended.set()


def _read_instructions(files: Files) -> Reading | None:
    for tool in _INSTRUCTIONS:
        try:
            files.read_start(tool.path, 1)  # `read` would search the whole folder for a name to suggest
        except Refusal as refusal:
            if refusal.code == "not_found":
                continue
        return files.read(tool)
    return None
