"""Ending what a crash left open, by what the disk shows. Nothing is run again."""

from msgspec import json, structs

from stagedoor.actors.change import Change
from stagedoor.actors.chat.conversation.queue import Queue
from stagedoor.actors.chat.review.approvals import Approvals
from stagedoor.actors.chat.review.landing import UNKNOWN
from stagedoor.actors.chat.services import Services
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.actor import query
from stagedoor.actors.journal.rows import ChangeRow, StoredChat
from stagedoor.actors.journal.store import Store
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.jobs import Recover
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import ChangeApplied, ChangeUndone, PendingResolved
from stagedoor.runtime.reply import Future

# For each write that was under way: whether it landed (None if there is no telling), and what it undid.
Findings = dict[str, tuple[bool | None, ChangeRow | None]]

_ONE_WRITE = frozenset({"write_file", "edit_file", "delete_file", "undo"})
_CRASH = "Stagedoor crashed or was killed"


async def examine(stored: StoredChat, services: Services, *, doomed: bool) -> Findings:
    """Only the workspace can tell what landed. A chat waits for it, unless it is about to be deleted."""
    findings: Findings = {}
    chat = stored.row
    for row in stored.open_changes:
        if row.state != "writing":
            continue
        workspace = services.workspaces.get(chat.root)
        if workspace is None:
            if not doomed:
                advice = "serve it to go on, or delete the chat"
                raise RpcError("unknown_workspace", f"a write was under way in {chat.root}; {advice}")
            findings[row.id] = None, None
            continue

        def load(store: Store, row: ChangeRow = row) -> tuple[Change | None, ChangeRow | None]:
            return store.content(chat.id, row.id), store.change(chat.id, row.undoes or "")

        change, undone = await query(services.journal, load)
        findings[row.id] = None, undone
        if change:
            landed: Future[bool] = Future()
            workspace.mailbox.post(Recover(change, row.id, landed.reply))
            try:
                findings[row.id] = await landed.wait(), undone
            except Refusal:
                continue
    return findings


def conclude(
    stored: StoredChat, findings: Findings, ledger: Ledger, approvals: Approvals, queue: Queue
) -> None:
    for id in json.decode(stored.state.get("mirrored", b"[]")):
        ledger.step.records["chat", "mirrored"] = None
        approvals.announce(PendingResolved(id=id, resolution="expired"))
    changes: dict[str, list[ChangeRow]] = {}
    for row in stored.open_changes:
        changes.setdefault(row.op, []).append(row)
    ledger.row.cut_off |= bool(stored.open_ops)
    # A turn ends after its calls.
    for op_row in sorted(stored.open_ops, key=lambda op: op.tool == "turn"):
        op = ledger.ops[op_row.op] = Op(op_row.op, op_row.tool, {}, None, op_row.fingerprint)
        op.state = "running"
        rows = changes.get(op.id, [])
        landed = [row for row in rows if _settle(row, op, findings, ledger, approvals, queue)]
        ids = [row.id for row in landed if not row.undoes]
        if op.tool in _ONE_WRITE and landed:
            text = f"{_CRASH} just as the change to {landed[0].path} landed. Read the file to see it."
            ledger.end(op, "ok", text, path=landed[0].path, changes=ids)
        else:
            ledger.end(op, "lost", _explain(op, rows, landed, findings), changes=ids)
        if op.tool == "turn":
            ledger.row.last_turn_failed = True
            queue.pause(steers_too=True)


def _settle(
    row: ChangeRow, op: Op, findings: Findings, ledger: Ledger, approvals: Approvals, queue: Queue
) -> bool:
    """Give a change its last state, and say whether it landed."""
    if row.state in ("applied", "undone"):
        return True
    landed, undone = findings.get(row.id, (False, None))
    changes = ledger.step.changes
    if row.undoes:
        changes[row.id] = None
        if landed and undone:
            changes[undone.id] = structs.replace(undone, state="undone")
            ledger.emit(ChangeUndone(op=op.id, id=undone.id, path=row.path or ""))
            queue.tell_agent(f"The user undid your {undone.kind} of {row.path}.")
    elif landed:
        changes[row.id] = structs.replace(row, state="applied", seq=ledger.row.seq + 1)
        if op.tool not in _ONE_WRITE:
            ledger.emit(ChangeApplied(op=op.id, id=row.id, path=row.path or ""))
    else:
        changes[row.id] = structs.replace(row, state="expired")
        if row.state == "held":
            approvals.announce(PendingResolved(id=row.id, resolution="expired"))
    return bool(landed)


def _explain(op: Op, rows: list[ChangeRow], landed: list[ChangeRow], findings: Findings) -> str:
    if any(row.id in findings and findings[row.id][0] is None for row in rows):
        return UNKNOWN
    if op.tool in _ONE_WRITE:
        return f"{_CRASH} before this landed. Nothing was written, and it was not tried again."
    if any(row.kind == "command" for row in rows):
        return f"{_CRASH} while the command waited for approval. It never ran."
    kept = f" {len(landed)} of its changes had landed." if landed else ""
    return f"{_CRASH} before this ended. It may have run in part, and was not run again.{kept}"
