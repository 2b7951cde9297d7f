"""A chat's agent: made for its first turn, given its surroundings, and stopped with all its tasks."""

import os
from collections.abc import Callable
from functools import partial
from typing import cast

import trio

from stagedoor.actors.agent.host import Host
from stagedoor.actors.agent.interface import Agent, Surroundings
from stagedoor.actors.chat.conversation import store
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.shapes import Attachment
from stagedoor.protocol.tools import ReadFile

_READ_INSTRUCTIONS = ReadFile(path="AGENTS.md")


class ResidentAgent:
    __slots__ = ("_ports", "_resident", "_row", "agent")

    def __init__(self, ledger: Ledger, ports: Ports, host: Callable[[], Host]) -> None:
        self._row = row = ledger.row
        self._ports = ports
        self._resident: tuple[trio.Nursery, trio.Event] | None = None
        surroundings = Surroundings(
            chat=row.id,
            root=row.root,
            may_delegate=row.depth < ports.limits.child_depth,
            nursery=self._nursery,
            instructions=self._instructions,
            attachment_data=self._attachment_data,
            host=host,
        )
        self.agent: Agent = ports.services.agents.make(row.agent or "", surroundings)

    @property
    def has_tasks(self) -> bool:
        return bool(self._resident and self._resident[0].child_tasks)

    async def stop(self) -> None:
        if self._resident:
            nursery, ended = self._resident
            nursery.cancel_scope.cancel()
            await ended.wait()

    async def _nursery(self) -> trio.Nursery:
        """Opened on demand, since it takes a task, and the built-in agent has no use for it."""
        if self._resident is None:
            ended = trio.Event()
            with trio.CancelScope(shield=True):
                nursery = await self._ports.start_resident(partial(_hold_nursery, ended))
            self._resident = cast(trio.Nursery, nursery), ended
        return self._resident[0]

    async def _instructions(self) -> str | None:
        try:
            return (await self._ports.looked(lambda files: files.read(_READ_INSTRUCTIONS))).text
        except Refusal:
            return None

    async def _attachment_data(self, attachment: Attachment) -> bytes | None:
        services = self._ports.services
        folder = os.path.join(services.attachments, self._row.id)
        return await services.offload(partial(store.load, folder, attachment), abandon=True)


async def _hold_nursery(ended: trio.Event, task_status: trio.TaskStatus[trio.Nursery]) -> None:
    try:
        async with trio.open_nursery() as nursery:
            task_status.started(nursery)
            await trio.sleep_forever()
    finally:
        ended.set()
