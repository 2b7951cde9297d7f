"""Calls that only look at a chat."""

from contextlib import suppress
from typing import Any

from msgspec import json, structs

from stagedoor.actors.change import Change, ChangeSet
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review import inline
from stagedoor.actors.chat.review.answers import as_shown
from stagedoor.actors.chat.review.approvals import Approvals
from stagedoor.actors.chat.review.sets import kind_in
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.journal.rows import ChangeRow
from stagedoor.actors.journal.store import Store
from stagedoor.actors.workspace.changes import Detail, Refusal, check_hunks_or_text
from stagedoor.actors.workspace.files import Files, finished
from stagedoor.protocol.commands.chats import ChatEvents, EventPage
from stagedoor.protocol.commands.review import (
    ChangeDetail,
    ChangeGet,
    ChangeList,
    Changes,
    PendingCheck,
    PendingGet,
    PendingList,
    Pendings,
)
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.limits import KIB
from stagedoor.protocol.shapes import AppliedChange, Pending, PendingDetail, Resolution, Standing
from stagedoor.runtime.reply import Reply

_SLOW_BYTES = 64 * KIB
_CODES = {
    "unknown_workspace": "unknown_workspace",
    "merge_not_applicable": "merge_not_applicable",
    "unencodable": "merge_not_applicable",
    "too_large": "too_large",
}


class Reports:
    """Its async methods run `inline`."""

    __slots__ = ("_approvals", "_ledger", "_ports")

    def __init__(self, ledger: Ledger, ports: Ports, approvals: Approvals) -> None:
        self._ledger = ledger
        self._ports = ports
        self._approvals = approvals

    def serve(self, command: PendingGet | PendingCheck | ChangeGet, reply: Reply[Any]) -> None:
        async def serve() -> None:
            try:
                if isinstance(command, PendingGet):
                    self._ledger.send(reply, await self._get_pending(command))
                elif isinstance(command, PendingCheck):
                    self._ledger.send(reply, await self._check_pending(command))
                else:
                    self._ledger.send(reply, await self._get_change(command))
            except RpcError as error:
                reply.fail(error)
            except Refusal as refusal:
                reply.fail(RpcError(_CODES.get(refusal.code, "internal"), refusal.cause))

        inline.run(serve())

    async def _find(self, id: str) -> tuple[Pending, Change | None, Resolution | None]:
        """One that waits, or that has expired."""
        if approval := self._approvals.held.get(id):
            return approval.pending, approval.proposal.change if approval.proposal else None, None
        chat = self._ledger.row.id

        def load(store: Store) -> tuple[ChangeRow | None, Change | None]:
            row = store.change(chat, id)
            return (row, store.content(chat, id)) if row and row.state == "expired" else (None, None)

        row, change = await inline.query(self._ports, load)
        if row is None or (change is None and row.kind != "command"):
            raise RpcError("unknown_pending", f"no approval {id!r} waits in this chat")
        return _expired(chat, row), change, "expired"

    async def _get_pending(self, command: PendingGet) -> PendingDetail:
        pending, change, resolution = await self._find(command.id)
        if change is None:
            return PendingDetail(**structs.asdict(pending), old_text="", new_text="", resolution=resolution)
        approval = self._approvals.held.get(command.id)
        twin = self._approvals.held.get(approval.twin or "") if approval and pending.moved_from else None
        origin = twin.proposal.change.before if twin and twin.proposal else None
        proposed = change

        def describe(files: Files) -> PendingDetail:
            rebased = None
            if command.rebased:
                with suppress(Refusal):  # no file can have its name, which `conflict` says
                    rebased = finished(lambda: files.rebased(proposed))
            shown = rebased.change if rebased else proposed
            whole = _whole(pending, shown, finished(lambda: files.detail(shown)), resolution)
            if rebased:
                whole.base, whole.clashes, whole.kind = rebased.base, rebased.clashes, shown.kind
            if origin:
                whole.move_hunks = finished(
                    lambda: files.detail(Change(shown.path, origin, shown.after))
                ).hunks
            return whole

        return await inline.look(self._ports, describe, slow=command.rebased or change.size > _SLOW_BYTES)

    async def _check_pending(self, command: PendingCheck) -> Standing:
        check_hunks_or_text(command.hunks, command.text)
        _, change, _ = await self._find(command.id)
        if change is None:
            return Standing(disk="unchanged")

        def check(files: Files) -> Standing:
            try:
                shown = as_shown(files, change, command.base)
            except Refusal as refusal:
                return Standing(disk="conflict", conflict=refusal.cause)
            return files.standing(shown, command.hunks, command.text)

        return await inline.look(self._ports, check, slow=bool(command.base) or change.size > _SLOW_BYTES)

    async def _get_change(self, command: ChangeGet) -> ChangeDetail:
        def load(store: Store) -> tuple[ChangeRow | None, ChangeSet | None]:
            row = store.change(command.chat, command.id)
            is_landed = row and row.state in ("applied", "undone")
            return (row, store.change_set(command.chat, row)) if row and is_landed else (None, None)

        row, content = await inline.query(self._ports, load)
        if row is None or content is None:
            why = "is no longer kept (retention)" if row else "was not applied in this chat"
            raise RpcError("unknown_change", f"the change {command.id!r} {why}")
        path, paths = command.path or row.path or "", content.paths
        if path not in paths:
            raise RpcError("unknown_file", f"that change did not touch {path!r}")
        change = next((each for each in content.changes if each.path == path), None)
        detail = Detail(hunks=[], old_text="", new_text="", binary=True, disk="unchanged")
        if change:
            detail = await inline.look(self._ports, lambda files: files.detail(change), slow=True)
        return ChangeDetail(
            path=path,
            kind=kind_in(content, path),
            hunks=detail.hunks,
            old_text=detail.old_text,
            new_text=detail.new_text,
            binary=detail.binary,
            paths=paths if row.files else [],
        )


def list_expired(ports: Ports, command: PendingList, reply: Reply[Pendings]) -> None:
    def load(store: Store) -> Pendings:
        rows = store.expired_changes(command.chat, ports.limits.page_items)
        return Pendings(pending=[_expired(command.chat, row) for row in rows])

    ports.serve(reply, load)


def _expired(chat: str, row: ChangeRow) -> Pending:
    return Pending(
        id=row.id,
        chat=chat,
        op=row.op,
        kind=row.kind,
        hunks=[],
        truncated=row.kind != "command",
        time=row.time,
        path=row.path,
        command=row.command if row.kind == "command" else None,
        host=row.host,
        moved_from=row.moved_from,
        moved_to=row.moved_to,
    )


def _whole(pending: Pending, change: Change, detail: Detail, resolution: Resolution | None) -> PendingDetail:
    fields = structs.asdict(pending) | structs.asdict(detail)
    fields |= {"truncated": False, "hunk_count": len(detail.hunks), "resolution": resolution}
    fields["added"] = sum(hunk.new_count for hunk in detail.hunks)
    fields["removed"] = sum(hunk.old_count for hunk in detail.hunks)
    if detail.binary:
        fields["old_data"] = change.before.data if change.before else None
        fields["new_data"] = change.after.data if change.after else None
    return PendingDetail(**fields)


def list_changes(ledger: Ledger, ports: Ports, command: ChangeList, reply: Reply[Changes]) -> None:
    before = ledger.row.seq + 1 if command.before is None else command.before

    def load(store: Store) -> Changes:
        return Changes(
            changes=[
                AppliedChange(
                    id=row.id,
                    op=row.op,
                    path=row.path or "",
                    kind=row.kind,
                    seq=row.seq,
                    time=row.time,
                    undone=row.state == "undone",
                    files=row.files or None,
                    turn=row.turn,
                    command=row.command,
                    moved_from=row.moved_from,
                    moved_to=row.moved_to,
                )
                for row in store.landed_changes(command.chat, before, _page_size(ports, command.limit))
            ]
        )

    ports.serve(reply, load)


def list_events(ledger: Ledger, ports: Ports, command: ChatEvents, reply: Reply[EventPage]) -> None:
    chat, limit = command.chat, _page_size(ports, command.limit)
    before = min(ledger.row.seq + 1, 2**53 if command.before is None else command.before)

    def load(store: Store) -> EventPage:
        if command.after is None:
            page = store.events_before(chat, before, limit)
            more = bool(page) and store.has_event(chat, page[0].seq - 1)
        else:
            page = [event for event in store.events_after(chat, command.after, limit) if event.seq < before]
            more = bool(page) and page[-1].seq + 1 < before
        return EventPage(events=[json.decode(event.json) for event in page], more=more)

    ports.serve(reply, load)


def _page_size(ports: Ports, asked: int | None) -> int:
    return min(asked or ports.limits.page_items, ports.limits.page_items)
