"""Child chats: handing a task to one, and showing its approvals in the parent."""

from functools import partial
from typing import Any

import trio
from msgspec import json, structs

from stagedoor.actors.chat.messages import Caller, Request
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Approvals
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.rows import ChatRow
from stagedoor.protocol.commands.base import ChatCommand
from stagedoor.protocol.commands.chats import ChatCancel, ChatSetMode
from stagedoor.protocol.commands.conversation import InputSend, Sent
from stagedoor.protocol.commands.operations import OpWait
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import ChildStarted, PendingAdded, PendingResolved
from stagedoor.protocol.shapes import DraftInfo, Outcome
from stagedoor.protocol.text import shorten
from stagedoor.protocol.tools import Delegate
from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.reply import Future

PARENT = Caller("parent chat")
_TITLE_CHARS = 80


def title_of(text: str) -> str:
    """For a chat whose first message is this."""
    return shorten(" ".join(text.lstrip()[: _TITLE_CHARS * 4].split()), _TITLE_CHARS)


class Children:
    __slots__ = ("_approvals", "_ledger", "_ports", "_working")

    def __init__(self, ledger: Ledger, ports: Ports, approvals: Approvals) -> None:
        self._ledger = ledger
        self._ports = ports
        self._approvals = approvals
        self._working: dict[str, None] = {}

    def request(self, command: ChatCommand[Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._ports.directory.post(command.chat, Request(command, PARENT, future.reply))
        return future

    def delegate(self, op: Op, tool: Delegate) -> None:
        ledger, parent, services = self._ledger, self._ledger.row, self._ports.services
        if parent.depth >= services.limits.child_depth:
            return ledger.refuse(op, "too_deep", "This chat may not hand tasks on. Do it yourself.")
        if not tool.task.strip():
            return ledger.refuse(op, "bad_arguments", "The task is empty.")
        child = ChatRow(
            id=services.new_id(),
            workspace=parent.workspace,
            root=parent.root,
            mode=parent.mode,
            title=title_of(tool.task),
            created=services.now(),
            updated=services.now(),
            agent=parent.agent,
            parent=parent.id,
            owner=parent.owner or parent.id,
            depth=parent.depth + 1,
            network=parent.network,
            draft=parent.draft and DraftInfo(files=0),
        )
        ledger.move(op, "running")
        ledger.emit(ChildStarted(op=op.id, child=child.id))
        stop = trio.CancelScope()
        op.on_cancel = stop.cancel
        self._working[child.id] = None
        ledger.effects.append(partial(self._ports.spawn, partial(self._run, op, child, tool.task, stop)))

    def pass_mode_on(self) -> None:
        for child in self._working:
            self.request(ChatSetMode(chat=child, mode=self._ledger.row.mode))

    def mirror(self, event: PendingAdded | PendingResolved) -> None:
        mirrored = self._approvals.mirrored
        if isinstance(event, PendingAdded):
            if event.chat not in self._working:
                return
            mirrored[event.pending.id] = event.pending
        elif mirrored.pop(event.id, None) is None:
            return
        self._ledger.step.records["chat", "mirrored"] = json.encode(list(mirrored)) if mirrored else None
        self._approvals.announce(structs.replace(event))

    async def _run(self, op: Op, child: ChatRow, task: str, stop: trio.CancelScope) -> None:
        outcome = Outcome(op=op.id, status="cancelled", text="Cancelled before the task began.")
        try:
            created: Future[None] = Future()
            self._ports.directory.create(child, created.reply)
            await created.wait()
            await self.request(ChatSetMode(chat=child.id, mode=self._ledger.row.mode)).wait()
            if not stop.cancel_called:
                outcome = await self._have_done(child.id, task, stop)
        except (RpcError, ActorDied) as error:
            outcome = Outcome(op=op.id, status="failed", text=f"The child chat failed: {error}")
        finally:
            self.request(ChatCancel(chat=child.id))  # its jobs; or all of it, if this chat is crashing
        self._ports.resume(partial(self._ended, op, child.id, outcome))

    async def _have_done(self, child: str, task: str, stop: trio.CancelScope) -> Outcome:
        sent: Sent = await self.request(InputSend(chat=child, text=task, route="steer")).wait()
        with stop:
            return await self._outcome(child, sent.op)
        self.request(ChatCancel(chat=child))
        return await self._outcome(child, sent.op)

    async def _outcome(self, child: str, turn: str) -> Outcome:
        while True:
            try:
                outcome: Outcome = await self.request(OpWait(chat=child, op=turn)).wait()
            except ActorDied:
                await trio.sleep(0.1)  # its next life knows
            else:
                return outcome

    def _ended(self, op: Op, child: str, outcome: Outcome) -> None:
        self._working.pop(child, None)
        if not self._working:
            for id in list(self._approvals.mirrored):
                self.mirror(PendingResolved(id=id, resolution="withdrawn"))
        self._ledger.end(
            op, outcome.status, outcome.text or "The task ended with no answer.", code=outcome.code
        )
