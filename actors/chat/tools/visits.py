"""A person's own programs in a chat's draft, such as their shell. The draft stays open while they last."""

from functools import partial

import trio
from msgspec import Struct

from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.commands.base import Done
from stagedoor.protocol.commands.drafts import Entrance
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.reply import Reply


class _Visit(Struct):
    caller: Caller
    over: trio.Event
    leaver: Reply[Done] | None = None


class Visits:
    __slots__ = ("_ledger", "_open", "_ports")

    def __init__(self, ledger: Ledger, ports: Ports) -> None:
        self._ledger = ledger
        self._ports = ports
        self._open: dict[str, _Visit] = {}

    def enter(self, caller: Caller, reply: Reply[Entrance]) -> None:
        ports = self._ports
        self._ledger.check_room(ports.services, urgent=True)
        if not ports.draft_key.is_on:
            raise RpcError(
                "draft_failed", "this chat is reviewed step by step, so nothing would keep your edits"
            )
        if len(self._open) >= ports.limits.visits_per_chat:
            raise RpcError("overloaded", f"{len(self._open)} programs are in this draft (visits_per_chat)")
        id = ports.services.new_id()
        self._open[id] = visit = _Visit(caller, trio.Event())
        ports.spawn(partial(self._host, id, visit, reply))

    def leave(self, id: str, reply: Reply[Done]) -> None:
        if (visit := self._open.pop(id, None)) is None:
            return self._ledger.send(reply, Done())
        visit.leaver = reply
        visit.over.set()

    def end(self, caller: Caller | None = None) -> None:
        """All of them, or one connection's."""
        for visit in self._open.values():
            if caller in (None, visit.caller):
                visit.over.set()

    async def _host(self, id: str, visit: _Visit, reply: Reply[Entrance]) -> None:
        ports, view = self._ports, None
        try:
            view = await ports.drafts.open(ports.draft_key, "session", Access(network=True))
            reply.send(await view.entrance(id))
            await visit.over.wait()
        except Refusal as refusal:
            reply.fail(RpcError("draft_failed", refusal.cause))
        finally:
            if view:
                await view.close()
        ports.resume(partial(self._ended, id, visit))

    def _ended(self, id: str, visit: _Visit) -> None:
        self._open.pop(id, None)
        if visit.leaver:
            self._ledger.send(visit.leaver, Done())
