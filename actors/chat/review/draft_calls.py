"""Calls on a chat's draft: looking at it, and bringing it home."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import trio

from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.sets import SetLanded, Sets
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.draft import exports, listing, verdicts
from stagedoor.actors.draft.draft import named
from stagedoor.actors.draft.interface import DraftNews
from stagedoor.actors.journal.actor import query
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.commands import drafts as calls
from stagedoor.protocol.commands.base import Done
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import DraftChanged
from stagedoor.protocol.text import shorten
from stagedoor.runtime.reply import Reply

DraftCall = (
    calls.DraftGet
    | calls.DraftFileGet
    | calls.DraftPatch
    | calls.DraftAccept
    | calls.DraftDiscard
    | calls.DraftBranch
)

_CLASH = (
    "Nothing was written: these files clash with edits in the real folder. Choose their hunks or edit them."
)


class DraftCalls:
    """The async methods are tasks of the chat."""

    __slots__ = ("_deciding", "_ledger", "_ports", "_sets", "_tell_agent")

    def __init__(self, ledger: Ledger, ports: Ports, sets: Sets, tell_agent: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._ports = ports
        self._sets = sets
        self._tell_agent = tell_agent
        self._deciding: trio.StrictFIFOLock | None = None

    @property
    def deciding(self) -> trio.StrictFIFOLock:
        """Held for each accept, discard or rewind. Made on demand, since most chats have none."""
        self._deciding = self._deciding or trio.StrictFIFOLock()
        return self._deciding

    def heard(self, news: DraftNews) -> None:
        row = self._ledger.row
        if row.draft and news.info and (news.version, news.info) != (row.draft_version, row.draft):
            row.draft_version, row.draft = news.version, news.info
            self._ledger.emit(DraftChanged(version=news.version, draft=news.info))
        for line in news.for_agent:
            self._tell_agent(line)

    def recount(self) -> None:
        """After a crash, the draft may hold more than the chat has heard of, and wait for an accept's end."""

        async def recover() -> None:
            async with self.deciding:
                await self._ports.in_draft(verdicts.recover)

        if self._ports.has_draft and self._ledger.row.owner is None:
            self._ports.answer(Reply(_ignore, _ignore), recover)

    def handle(self, command: DraftCall, caller: Caller, reply: Reply[Any]) -> None:
        in_draft = self._ports.in_draft
        task: Callable[[], Awaitable[object]]
        if self._ledger.closing == "deleted":  # a step would make its draft anew
            raise RpcError("unknown_chat", "the chat is being deleted")
        if isinstance(command, calls.DraftAccept | calls.DraftDiscard | calls.DraftBranch):
            self._ledger.check_owns_draft()
            self._ledger.check_room(self._ports.services, urgent=True)
            words = command.message if isinstance(command, calls.DraftBranch) else command.note
            if len(words or "") > (most := self._ports.limits.note_chars):
                raise RpcError("too_large", f"a note or a commit message may have {most} characters")
        match command:
            case calls.DraftGet():
                task = partial(self._get, command)
            case calls.DraftFileGet():
                task = partial(in_draft, partial(listing.detail, path=command.path, turn=command.turn))
            case calls.DraftPatch():
                task = partial(in_draft, partial(exports.patch, paths=command.paths))
            case calls.DraftAccept():
                task = partial(self._accept, command, caller)
            case calls.DraftDiscard():
                task = partial(self._discard, command)
            case calls.DraftBranch():
                task = partial(self._branch, command)
        self._ports.answer(reply, task)

    async def _get(self, command: calls.DraftGet) -> calls.DraftPage:
        ports = self._ports
        if not ports.has_draft and command.turn is None:
            return calls.DraftPage(version="0", files=[], commits=[], ignored=[])
        others = await ports.drafts.others(ports.draft_key)
        return await ports.in_draft(lambda draft: listing.page(draft, command.cursor, command.turn, others))

    async def _accept(self, command: calls.DraftAccept, caller: Caller) -> calls.Accepted:
        ports, id = self._ports, self._ports.services.new_id()
        async with self.deciding:
            acceptance = await ports.in_draft(partial(verdicts.prepare, command=command))
            if acceptance.conflicts:
                return calls.Accepted(result="conflict", conflicts=acceptance.conflicts, text=_CLASH)
            op, landed = None, SetLanded("ok", "There was nothing to write.")
            try:
                if acceptance.set.changes or acceptance.set.transfers:
                    op = await ports.ask(partial(self._start, id, acceptance.paths, caller))
                    landed = await self._sets.land(op, id, acceptance.set)
            except RpcError:
                await self._conclude(acceptance, landed=False)
                raise
            # Not after a crash of the chat: the set may be half in place, until its next life has recovered.
            await self._conclude(acceptance, landed=landed.status == "ok")
        text = f"Accepted {named(acceptance.paths)}." if landed.wrote else landed.text
        if op:
            details = {"code": landed.code, "note": command.note, "changes": [id] * landed.wrote}
            ports.resume(partial(self._ledger.end, op, landed.status, text, **details))
        if landed.status != "ok":
            result: Literal["conflict", "failed"] = "conflict" if landed.status == "conflict" else "failed"
            return calls.Accepted(result=result, conflicts=list(landed.conflicts), text=text)
        self._tell(acceptance.news(), command.note)
        return calls.Accepted(result="applied", id=id if landed.wrote else None, text=text)

    async def _conclude(self, acceptance: verdicts.Acceptance, *, landed: bool) -> None:
        with suppress(Refusal):  # its next life finds what has landed
            await self._ports.in_draft(lambda draft: verdicts.conclude(draft, acceptance, landed))

    def _start(self, id: str, paths: list[str], caller: Caller, reply: Reply[Op]) -> None:
        self._ledger.check_room(self._ports.services, urgent=True)
        op = self._ledger.start(f"accept-{id}", "accept", {"paths": named(paths)}, by=caller.name)
        self._ledger.move(op, "running")
        reply.send(op)

    async def _discard(self, command: calls.DraftDiscard) -> Done:
        async with self.deciding:
            self._tell(await self._ports.in_draft(partial(verdicts.discard, command=command)), command.note)
        return Done()

    async def _branch(self, command: calls.DraftBranch) -> calls.Branched:
        ports, row = self._ports, self._ledger.row
        message = (command.message or "").strip() or shorten(row.title, 72) or "Changes from a draft"
        async with self.deciding:
            await ports.ask(lambda reply: self._ledger.send(reply, None))  # once the last accept is stored
            landed = await query(ports.services.journal, lambda store: store.landed_work(row.id))
            made = await ports.in_draft(lambda draft: exports.branch(draft, command, message, landed))
        self._tell(f"The user made the branch {command.name} of your work, in their own repository.", None)
        return made

    def _tell(self, news: str, note: str | None) -> None:
        if news := f"{news}\nTheir note: {note}".strip() if note else news:
            self._ports.resume(partial(self._tell_agent, news))


def _ignore(_: object) -> None:
    pass
