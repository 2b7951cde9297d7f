"""Turns: when one starts, what its agent is given, and how it ends."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio

from stagedoor.actors.agent.history import AssistantEntry, Call, Entry, SummaryEntry, UserEntry
from stagedoor.actors.agent.host import Host
from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.actors.chat.conversation.history import append_entry, load_history, mark_turn
from stagedoor.actors.chat.conversation.queue import Queue, Waiting
from stagedoor.actors.chat.conversation.resident import ResidentAgent
from stagedoor.actors.chat.conversation.turn_port import TurnPort
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.draft import checkpoints
from stagedoor.actors.draft.draft import Draft
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import InputDelivered, Notice, Output, PlanChanged, Usage
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.shapes import OpenOp, Outcome
from stagedoor.protocol.text import clean, shorten
from stagedoor.runtime.reply import Reply

log = logging.getLogger(__name__)

_SNAPSHOT_CHARS = 256_000
_ANSWER_CHARS = 100_000
_MAX_TOKENS = 10**10  # of one request, whatever a provider claims


class _Turn:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.scope = trio.CancelScope()
        self.history_end: int | None = None  # what `history` shows, until `opening` is taken
        self.opening: list[UserEntry] = []
        self.interrupted = False
        self.listener: Reply[None] | None = None
        self.ending: tuple[Status, str, str | None] | None = None
        self.said = {"text": "", "reasoning": ""}
        self.recorded = dict(self.said)  # what a retry goes back to


class Turns:
    __slots__ = (
        "_expected",
        "_last_waiters",
        "_ledger",
        "_make_host",
        "_ports",
        "_queue",
        "_resident",
        "_run_call",
        "_turn",
    )

    def __init__(
        self,
        ledger: Ledger,
        ports: Ports,
        queue: Queue,
        run_call: Callable[[Call, Op, Reply[Outcome]], None],
        host: Callable[[], Host],
    ) -> None:
        self._ledger = ledger
        self._ports = ports
        self._queue = queue
        self._run_call = run_call
        self._make_host = host
        self._turn: _Turn | None = None
        self._resident: ResidentAgent | None = None
        self._expected: dict[str, list[Reply[Outcome]]] = {}  # who waits for a turn that is still queued
        self._last_waiters: tuple[Reply[Outcome], ...] = ()

    @property
    def resident(self) -> ResidentAgent:
        self._resident = self._resident or ResidentAgent(self._ledger, self._ports, self._make_host)
        return self._resident

    @property
    def current(self) -> Op | None:
        return self._turn.op if self._turn else None

    @property
    def has_agent_running(self) -> bool:
        return bool(self._resident and self._resident.has_tasks)

    def describe(self, op: OpenOp) -> OpenOp:
        if self._turn and self._turn.op.id == op.op:
            op.text, op.reasoning = self._turn.said["text"], self._turn.said["reasoning"]
        return op

    def expect(self, op: str, reply: Reply[Outcome]) -> bool:
        """Let `reply` wait for the turn of a queued message, if `op` is one."""
        if queued := self._queue.of_turn(op) is not None:
            self._expected[op] = [*(each for each in self._expected.get(op, ()) if not each.done), reply]
        return queued

    def when_all_ended(self, reply: Reply[Outcome]) -> None:
        """Let `reply` wait for the first turn that no other follows: a person may join in a child chat."""
        assert self._turn is not None
        self._last_waiters += (reply,)

    def pass_mode_on(self) -> None:
        if self.has_agent_running:
            self.resident.follow_mode()

    def forget(self, entry: Waiting) -> None:
        for reply in self._expected.pop(entry.op, ()):
            self._ledger.fail(reply, RpcError("unknown_op", "its message was taken out of the queue"))

    def cancel_queued(self, id: str, by: str) -> bool:
        """End the turn of a queued message before it starts, if `id` is one."""
        entry = self._queue.of_turn(id)
        if entry:
            self._queue.remove([entry])
            op = self._ledger.start(id, "turn", {})
            op.waiters += self._expected.pop(id, ())
            self._ledger.cancel(op, by)
        return entry is not None

    def interrupt(self, by: str) -> None:
        """Cancel the turn for a message that follows it, which leaves the queue running."""
        if self._turn:
            self._turn.interrupted = True
            self._ledger.cancel(self._turn.op, by)

    def hold_back(self) -> None:
        """A plain cancel after an interrupt stops the interrupt's message too."""
        self._queue.pause(steers_too=True)

    def advance(self, opening: Waiting | None = None) -> None:
        """Start the next turn, if none runs and a message is due; or wake an agent that listens."""
        queue, turn = self._queue, self._turn
        if turn:
            if turn.listener and queue.urgent() and not turn.op.cancel_requested:
                turn.listener.send(None)
            return
        due = [opening] if opening else queue.urgent() or ([] if queue.paused else queue.entries[:1])
        if not due or self._ledger.closing or self._ledger.is_rewinding:
            return
        # Steers before an interrupt were promised the turn that they missed.
        promised = next((entry for entry in due if entry.message.route == "interrupt"), due[0])
        mark_turn(self._ledger, promised.op)
        op = self._ledger.start(promised.op, "turn", {})
        self._ledger.move(op, "running")
        op.on_cancel = self._cancelled
        self._turn = _Turn(op)
        self._open(self._turn, due, queued=opening is None)

    def _open(self, turn: _Turn, due: list[Waiting], *, queued: bool = True) -> None:
        """Run the agent on these messages."""
        turn.scope, turn.listener = trio.CancelScope(), None
        turn.history_end = self._ledger.row.history_end
        turn.opening = self._deliver(turn, due, queued=queued)
        self._ledger.effects.append(partial(self._ports.spawn, partial(self._run, turn)))

    def _deliver(self, turn: _Turn, due: list[Waiting], *, queued: bool = True) -> list[UserEntry]:
        """Move messages from the queue to the history in one step, so each is delivered exactly once."""
        entries = [UserEntry(text=f"[{news}]") for news in self._queue.take_news()]
        entries += [UserEntry(text=each.message.text, attachments=each.message.attachments) for each in due]
        for entry in entries:
            append_entry(self._ledger, entry)
        for each in due:
            turn.op.waiters += self._expected.pop(each.op, ())
            self._queue.join(each, turn.op.id)
        if due:
            self._ledger.emit(InputDelivered(op=turn.op.id, messages=[each.message for each in due]))
        self._queue.remove(due if queued else [])
        return entries

    def _cancelled(self) -> None:
        turn = self._active
        if not turn.interrupted:
            self.hold_back()
        turn.scope.cancel()
        self._cancel_calls(turn)

    def _cancel_calls(self, turn: _Turn) -> None:
        for op in [op for op in self._ledger.ops.values() if op.parent == turn.op.id]:
            self._ledger.cancel(op, None)

    def _returned(self, status: Status, text: str, code: str | None) -> None:
        turn = self._active
        missed = self._queue.urgent()
        if missed and status == "ok" and not turn.op.cancel_requested and not self._ledger.closing:
            # Their senders were told that these steers go to this turn.
            return self._open(turn, missed)
        if status == "cancelled" and self._ledger.closing == "shutdown":
            text = "The turn was cancelled, because the server is stopping."
        self._cancel_calls(turn)
        turn.ending = status, clean(shorten(text, _ANSWER_CHARS)), code
        self.settle()

    def settle(self) -> None:
        """End the turn once its agent has returned and all its calls have their outcomes."""
        turn, ledger = self._turn, self._ledger
        if turn is None or turn.ending is None or any(op.parent == turn.op.id for op in ledger.ops.values()):
            return
        status, text, code = turn.ending
        self._turn = None
        ledger.row.last_turn_failed = status == "failed"
        if status == "failed":
            self._queue.pause(steers_too=False)
        outcome = ledger.end(turn.op, status, text, code=code)
        self.advance()
        if self._turn is None:
            waiters, self._last_waiters = self._last_waiters, ()
            for waiter in waiters:
                ledger.send(waiter, outcome)

    # What the agent asks, through its TurnPort.

    @property
    def _active(self) -> _Turn:
        assert self._turn is not None, "an agent spoke outside its turn"
        return self._turn

    def history(self, reply: Reply[list[Entry]]) -> None:
        row, shown = self._ledger.row, self._active.history_end
        start, end = row.history_start, row.history_end if shown is None else shown
        if start >= end:
            return reply.send([])
        self._ports.serve(reply, lambda store: load_history(store, row.id, start, end))

    def take_input(self, reply: Reply[list[UserEntry]]) -> None:
        turn = self._active
        entries, turn.opening, turn.history_end = turn.opening, [], None
        if not turn.op.cancel_requested:
            entries += self._deliver(turn, self._queue.urgent())
        self._ledger.send(reply, entries)

    def when_input_waits(self, reply: Reply[None]) -> None:
        self._active.listener = reply
        self.advance()

    def record(self, entry: AssistantEntry | SummaryEntry) -> None:
        append_entry(self._ledger, entry)
        self._active.recorded = dict(self._active.said)

    def report(self, event: Usage | Notice | PlanChanged) -> None:
        if isinstance(event, Notice):
            event.text = clean(event.text)
            if event.kind == "retry":
                self._active.said = dict(self._active.recorded)
        elif isinstance(event, Usage):
            spent = event.spent_tokens or event.input_tokens + event.output_tokens
            self._ledger.row.tokens += min(max(spent, 0), _MAX_TOKENS)
        self._ledger.emit(event)

    def streamed(self, stream: str, text: str) -> None:
        turn = self._active
        turn.said[stream] = (turn.said[stream] + text)[-_SNAPSHOT_CHARS:]
        self._ledger.emit(Output(op=turn.op.id, stream=stream, text=text))

    def call(self, call: Call, reply: Reply[Outcome]) -> None:
        turn = self._active
        if not turn.op.cancel_requested:
            self._ports.guarded(partial(self._run_call, call, turn.op), reply)

    # The turn's task.

    async def _run(self, turn: _Turn) -> None:
        ending: tuple[Status, str, str | None] = ("cancelled", "The turn was cancelled.", None)
        async with trio.open_nursery() as nursery:
            port = TurnPort(turn.op.id, self, self._ports, nursery)
            try:
                await self._checkpoint(checkpoints.begin_turn, turn)
                with turn.scope:
                    ending = "ok", await self.resident.agent.run(port), None
            except (TurnFailed, Refusal) as failure:
                ending = "failed", failure.text, failure.code
            except Exception as error:
                # The agent starts anew from the stored history, and the chat goes on.
                log.exception("an agent crashed", extra={"chat": self._ledger.row.id})
                ending = "failed", f"The agent crashed ({type(error).__name__}); see the log.", "internal"
                await self.stop_agent()
            port.flush()
            nursery.cancel_scope.cancel()
        with suppress(Refusal):  # without it, the turn's changes are those up to now
            await self._checkpoint(checkpoints.end_turn, turn)
        self._ports.resume(partial(self._returned, *ending))

    async def _checkpoint(self, step: Callable[[Draft, str], None], turn: _Turn) -> None:
        if self._ledger.row.draft and not self._ledger.row.owner:
            await self._ports.in_draft(lambda draft: step(draft, turn.op.id))

    async def stop_agent(self) -> None:
        """End whatever the agent keeps running between turns."""
        resident, self._resident = self._resident, None
        if resident:
            await resident.stop()
