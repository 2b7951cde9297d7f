"""Ending what a crash left open, by what the disk shows. Nothing is run again."""

from collections.abc import Callable
from functools import partial
from typing import Any

import trio
from msgspec import Struct, json, structs

from stagedoor.actors.change import Change, ChangeSet
from stagedoor.actors.chat.conversation.queue import Queue
from stagedoor.actors.chat.review.displaced import displaced_folder
from stagedoor.actors.chat.review.landing import FILE_TOOLS, UNKNOWN, settle
from stagedoor.actors.chat.review.undo import news_of
from stagedoor.actors.chat.services import Services
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.actor import Commit, query
from stagedoor.actors.journal.rows import ChangeRow, Entry, StoredChat
from stagedoor.actors.journal.store import Store
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.jobs import conclude_set, recover
from stagedoor.protocol.codec import EncodedEvent
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import PendingResolved
from stagedoor.runtime.reply import Future, Reply

_ONE_WRITE = FILE_TOOLS | {"undo", "redo", "apply", "accept"}
_CHATS_A_TURN = 64
_CRASH = "Stagedoor crashed or was killed"
_MAYBE_IN_DRAFT = f"{_CRASH} during this write. Read the file to see whether the draft has it."


class Finding(Struct, frozen=True):
    """What became of a write that was under way."""

    landed: bool = False
    doubt: str | None = None  # why there is no telling
    earlier: list[ChangeRow] = []  # the changes that it applied, undid or redid
    written: dict[str, Change] = {}


Findings = dict[str, Finding]
Announce = Callable[[PendingResolved], None]


async def examine(stored: StoredChat, services: Services, *, doomed: bool) -> Findings:
    """Only the workspace can tell what landed. A chat waits for it, unless it is about to be deleted."""
    findings: Findings = {}
    chat = stored.row
    for row in stored.open_changes:
        if row.state != "writing":
            continue
        findings[row.id] = Finding(doubt=UNKNOWN)
        workspace = services.workspaces.get(chat.root)
        if workspace is None:
            if doomed:
                continue
            advice = "serve it to go on, or delete the chat"
            raise RpcError("unknown_workspace", f"a write was under way in {chat.root}; {advice}")
        content, earlier = await query(services.journal, partial(_load, chat.id, row))
        if content is None:
            continue
        result: Future[Any] = Future()
        if row.files:
            keep = displaced_folder(services, chat.id, row.id)
            workspace.mailbox.post(conclude_set(content, row.id, keep, row.swapped, result.reply))
        else:
            workspace.mailbox.post(recover(content.changes[0], row.id, result.reply))
        try:
            landed = await result.wait() or row.swapped
        except Refusal as refusal:
            if not (landed := row.swapped):
                findings[row.id] = Finding(doubt=f"{_CRASH}. {refusal.text}" if row.files else UNKNOWN)
                continue
        findings[row.id] = Finding(landed, None, earlier, {change.path: change for change in content.changes})
    return findings


def _load(chat: str, row: ChangeRow, store: Store) -> tuple[ChangeSet | None, list[ChangeRow]]:
    return store.change_set(chat, row), [each for id in row.earlier if (each := store.change(chat, id))]


async def conclude_unwoken(services: Services) -> None:
    """Recover the chats that need no actor for it, at a fraction of the cost. No chat may be running.

    One whose commit fails stays busy, and is woken like the rest.
    """
    for number, stored in enumerate(await query(services.journal, Store.load_busy_chats), start=1):
        row = stored.row
        if row.parent or row.draft or any(change.state == "writing" for change in stored.open_changes):
            continue
        ledger = Ledger(row, stored.known_ops, services.now)
        conclude(stored, {}, ledger, ledger.emit, Queue(ledger, stored.state))
        row.busy, row.pending_count, row.status = False, 0, "failed" if row.last_turn_failed else "idle"
        entry = Entry(row, ledger.step, list(map(EncodedEvent.of, ledger.step.events)), listing_changed=True)
        services.journal.post(Commit(entry, Reply(_ignore, _ignore)))
        if number % _CHATS_A_TURN == 0:
            await trio.lowlevel.checkpoint()


def _ignore(_: object) -> None:
    pass


def conclude(
    stored: StoredChat, findings: Findings, ledger: Ledger, announce: Announce, queue: Queue
) -> None:
    for id in json.decode(stored.state.get("mirrored", b"[]")):
        ledger.step.records["chat", "mirrored"] = None
        announce(PendingResolved(id=id, resolution="expired"))
    changes: dict[str, list[ChangeRow]] = {}
    for row in stored.open_changes:
        changes.setdefault(row.op, []).append(row)
    ledger.row.cut_off |= bool(stored.open_ops)
    # A turn ends after its calls.
    for op_row in sorted(stored.open_ops, key=lambda op: op.tool == "turn"):
        op = ledger.ops[op_row.op] = Op(op_row.op, op_row.tool, {}, None, op_row.fingerprint)
        op.state = "running"
        rows = changes.get(op.id, [])
        landed = _settle_all(rows, op, findings, ledger, announce, queue)
        ids = [] if op.tool == "undo" else [row.id for row in landed]
        if op.tool in _ONE_WRITE and landed:
            text = f"{_CRASH} just as the change to {landed[0].path} landed. Read the file to see it."
            ledger.end(op, "ok", text, path=landed[0].path, changes=ids)
        else:
            in_draft = ledger.row.draft and op.tool in _ONE_WRITE - {"undo"} and not rows
            text = _MAYBE_IN_DRAFT if in_draft else _explain(op, rows, landed, findings)
            ledger.end(op, "lost", text, changes=ids)
        if op.tool == "turn":
            ledger.row.last_turn_failed = True
            queue.pause(steers_too=True)


def _settle_all(
    rows: list[ChangeRow], op: Op, findings: Findings, ledger: Ledger, announce: Announce, queue: Queue
) -> list[ChangeRow]:
    """Give each change its last state, and return those that landed."""
    landed = [row for row in rows if row.state in ("applied", "undone")]
    for row in rows:
        if row.state not in ("applied", "undone"):
            is_kept = not (row.files or row.earlier)
            ledger.step.changes[row.id] = structs.replace(row, state="expired") if is_kept else None
        if row.state == "held":
            announce(PendingResolved(id=row.id, resolution="expired"))
    for row in rows:
        if (finding := findings.get(row.id)) and finding.landed:
            applied = settle(ledger, op, row, finding.earlier, finding.written)
            landed += [each for each in finding.earlier or [row] if row.undoes or each.id in applied]
            if op.tool in ("undo", "redo", "apply"):
                queue.tell_agent(news_of(op.tool, finding.earlier))
    return landed


def _explain(op: Op, rows: list[ChangeRow], landed: list[ChangeRow], findings: Findings) -> str:
    for row in rows:
        if (finding := findings.get(row.id)) and finding.doubt:
            return finding.doubt
    if op.tool in _ONE_WRITE:
        return f"{_CRASH} before this landed. Nothing was written, and it was not tried again."
    if any(row.kind == "command" and not row.host for row in rows):
        return f"{_CRASH} while the command waited for approval. It never ran."
    kept = f" {len(landed)} of its changes had landed." if landed else ""
    return f"{_CRASH} before this ended. It may have run in part, and was not run again.{kept}"
