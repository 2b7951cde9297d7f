"""A new chat with another's conversation and draft, to try a second way."""

import os
import shutil
from bisect import bisect_right
from functools import partial

from msgspec import json, structs

from stagedoor.actors.chat.conversation.controls import CONTROLS_KEY
from stagedoor.actors.chat.conversation.history import TurnMark, copy_history, load_marks, mark_of
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.journal.actor import Commit, query
from stagedoor.actors.journal.rows import ChatRow, Entry, OpRow, Step
from stagedoor.actors.journal.store import Store
from stagedoor.protocol import events
from stagedoor.protocol.codec import EncodedEvent
from stagedoor.protocol.commands.chats import ChatCreated
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.limits import MIB
from stagedoor.protocol.shapes import DraftInfo, Outcome
from stagedoor.protocol.text import shorten
from stagedoor.runtime.reply import Future, Reply

# Of the transcript that people see. The agent gets all of its history.
_MOST_EVENTS = 5000
_MOST_EVENT_BYTES = 16 * MIB
_TRANSCRIPT = (
    events.InputDelivered
    | events.OpStarted
    | events.OpRunning
    | events.Output
    | events.OpEnded
    | events.Notice
    | events.PlanChanged
    | events.Rewound
)
_SUFFIX = " (fork)"
_decode = json.Decoder(events.Event).decode


async def fork(ledger: Ledger, ports: Ports, turn: str | None) -> ChatCreated:
    """A task of the chat. The new one is stored whole, and comes into memory with its first message."""
    services, source, id = ports.services, ledger.row, ports.services.new_id()

    def load(reply: Reply[tuple[ChatRow, Step]]) -> None:
        row = _new_row(source, id, services.now(), ports.limits.title_chars)
        now = TurnMark(source.history_start, source.history_end, source.seq)
        ports.serve(reply, partial(_copy_conversation, source.id, now, turn, row))

    row, step = await ports.ask(load)
    attachments = services.attachments_of(id)
    try:
        if ports.has_draft:
            landed = await query(services.journal, lambda store: store.landed_work(source.id))
            info = await ports.drafts.fork(ports.draft_key, id, turn if source.draft else None, landed)
            row.draft = row.draft and info
        if row.agent:
            await services.offload(partial(_link_folder, services.attachments_of(source.id), attachments))
        stored: Future[None] = Future()
        entry = Entry(row, step, [EncodedEvent.of(event) for event in step.events], listing_changed=True)
        services.journal.post(Commit(entry, stored.reply))
        await stored.wait()
    except (OSError, RpcError) as error:
        if services.drafts:
            await services.drafts.forget(id)
        await services.offload(partial(shutil.rmtree, attachments, ignore_errors=True))
        raise error if isinstance(error, RpcError) else RpcError("internal", f"no fork: {error}") from None
    return ChatCreated(chat=id)


def _new_row(source: ChatRow, id: str, now: float, title_chars: int) -> ChatRow:
    return ChatRow(
        id=id,
        workspace=source.workspace,
        root=source.root,
        mode=source.mode,
        title=source.title and shorten(source.title.removesuffix(_SUFFIX) + _SUFFIX, title_chars),
        created=now,
        updated=now,
        agent=source.agent,
        draft=source.draft and DraftInfo(files=0),
        network=source.network,
        options=source.options,
    )


def _copy_conversation(
    source: str, now: TurnMark, turn: str | None, row: ChatRow, store: Store
) -> tuple[ChatRow, Step]:
    marks, step = load_marks(store, source), Step()
    end = now if turn is None else mark_of(marks, turn)
    copy_history(store, source, end, step)
    if controls := store.record(source, "chat", CONTROLS_KEY):
        step.records["chat", CONTROLS_KEY] = controls
    shown = _transcript(store, source, end.seq)
    numbers = [event.seq for event in shown]
    for id, mark in marks.items():
        if mark.seq < end.seq and mark.history_start == end.history_start:
            step.records["turn", id] = json.encode(structs.replace(mark, seq=bisect_right(numbers, mark.seq)))
    step.events = _concluded(shown, row.created)
    for number, event in enumerate(step.events, start=1):
        event.chat, event.seq = row.id, number
        if isinstance(event, events.OpStarted):
            step.ops.setdefault(event.op, OpRow(event.op, event.tool, b""))
        elif isinstance(event, events.OpEnded) and event.op in step.ops:
            step.ops[event.op] = structs.replace(step.ops[event.op], outcome=event.outcome)
    row.seq, row.history_start, row.history_end = len(step.events), end.history_start, end.history_end
    return row, step


def _transcript(store: Store, chat: str, last: int) -> list[events.Event]:
    found: list[EncodedEvent] = []
    room = _MOST_EVENT_BYTES
    while room > 0 and (page := store.events_before(chat, last + 1, _MOST_EVENTS - len(found))):
        found[:0], last = page, page[0].seq - 1
        room -= sum(len(each.json) for each in page)
    return [event for each in found if isinstance(event := _decode(each.json), _TRANSCRIPT)]


def _concluded(shown: list[events.Event], now: float) -> list[events.Event]:
    """Nothing runs in the fork, and none of the first chat's changes is its to undo."""
    unended: dict[str, None] = {}
    for event in shown:
        if isinstance(event, events.OpStarted):
            unended[event.op] = None
        elif isinstance(event, events.OpEnded):
            unended.pop(event.op, None)
            event.outcome.changes = []
    text = "It had not ended when the chat was forked, and does not run in this one."
    return shown + [
        events.OpEnded(op=op, outcome=Outcome(op=op, status="cancelled", text=text), time=now)
        for op in reversed(unended)
    ]


def _link_folder(source: str, target: str) -> None:
    if os.path.isdir(source):
        shutil.copytree(source, target, copy_function=os.link)
