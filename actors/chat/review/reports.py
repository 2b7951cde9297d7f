"""Calls that only look at a chat."""

from functools import partial
from typing import Any

from msgspec import json, structs

from stagedoor.actors.change import Change
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Approvals
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.journal.rows import ChangeRow
from stagedoor.actors.journal.store import Store
from stagedoor.actors.workspace.changes import Detail, Refusal
from stagedoor.protocol.commands.chats import ChatEvents, EventPage
from stagedoor.protocol.commands.review import ChangeList, Changes, PendingCheck, PendingGet
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.limits import KIB
from stagedoor.protocol.shapes import AppliedChange, Pending, PendingDetail, Resolution, Standing
from stagedoor.runtime.reply import Reply

_SLOW_BYTES = 64 * KIB


def get_pending(
    ledger: Ledger, ports: Ports, approvals: Approvals, command: PendingGet, reply: Reply[PendingDetail]
) -> None:
    def describe(pending: Pending, change: Change | None, resolution: Resolution | None = None) -> None:
        if change is None:
            ledger.send(
                reply,
                PendingDetail(**structs.asdict(pending), old_text="", new_text="", resolution=resolution),
            )
            return

        def send(detail: Detail) -> None:
            ledger.send(reply, _whole(pending, change, detail, resolution))

        ports.look(
            lambda files: files.detail(change), send, partial(_refused, reply), slow=change.size > _SLOW_BYTES
        )

    def load(store: Store) -> tuple[ChangeRow | None, Change | None]:
        row = store.change(command.chat, command.id)
        if row is None or row.state != "expired":
            return None, None
        return row, store.content(command.chat, command.id)

    def describe_expired(found: tuple[ChangeRow | None, Change | None]) -> None:
        row, change = found
        if row is None or (change is None and row.kind != "command"):
            return reply.fail(RpcError("unknown_pending", f"no approval {command.id!r} waits in this chat"))
        pending = Pending(
            id=row.id,
            chat=command.chat,
            op=row.op,
            kind=row.kind,
            hunks=[],
            truncated=False,
            time=row.time,
            path=row.path,
            command=row.command,
            host=row.host,
        )
        describe(pending, change, "expired")

    if approval := approvals.held.get(command.id):
        describe(approval.pending, approval.proposal.change if approval.proposal else None)
    else:
        ports.query(load, describe_expired)


def check_pending(ports: Ports, approvals: Approvals, command: PendingCheck, reply: Reply[Standing]) -> None:
    approval = approvals.held.get(command.id)
    if approval is None:
        raise RpcError("unknown_pending", f"no approval {command.id!r} waits in this chat")
    if approval.proposal is None:
        return reply.send(Standing(disk="unchanged"))
    change = approval.proposal.change
    slow = change.size > _SLOW_BYTES
    ports.look(lambda files: files.standing(change), reply.send, partial(_refused, reply), slow=slow)


def _refused(reply: Reply[Any], refusal: Refusal) -> None:
    reply.fail(RpcError(refusal.code if refusal.code == "unknown_workspace" else "internal", refusal.cause))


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
