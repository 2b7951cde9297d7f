"""A chat's operations, and the step that gathers what one run of messages has caused.

Nothing here is seen outside before its step is committed: not an event, a reply or an effect.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar

from msgspec import json

from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.services import Services
from stagedoor.actors.journal.rows import ChatRow, OpRow, Step
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import CancelRequested, Event, OpEnded, OpStarted
from stagedoor.protocol.lifecycle import OpenState, Status, check_transition
from stagedoor.protocol.shapes import OpenOp, Outcome
from stagedoor.runtime.reply import Reply

R = TypeVar("R")
Thunk = Callable[[], object]


class Op:
    """An open operation."""

    __slots__ = (
        "_args",
        "callers",
        "cancel_requested",
        "ended",
        "fingerprint",
        "id",
        "on_cancel",
        "on_end",
        "parent",
        "seq",
        "state",
        "tool",
        "waiters",
    )

    def __init__(
        self, id: str, tool: str, args: dict[str, Any], parent: str | None, fingerprint: bytes
    ) -> None:
        self.id = id
        self.tool = tool
        self._args = json.encode(args)  # in a quarter of the memory, and they are seldom read
        self.parent = parent
        self.fingerprint = fingerprint
        self.seq = 0
        self.state: OpenState = "queued"
        self.ended = False
        self.cancel_requested = False
        self.waiters: list[Reply[Outcome]] = []
        self.callers: list[Caller] = []  # it is cancelled when the last of them disconnects
        self.on_cancel: Thunk | None = None  # clears up if it had not started, or else begins to stop it
        self.on_end: Callable[[Outcome], object] | None = None

    @property
    def args(self) -> dict[str, Any]:
        return json.decode(self._args, type=dict[str, Any])

    def describe(self) -> OpenOp:
        return OpenOp(
            op=self.id,
            tool=self.tool,
            state=self.state,
            seq=self.seq,
            args=self.args,
            parent=self.parent,
            cancel_requested=self.cancel_requested,
        )


class Ledger:
    __slots__ = (
        "_now",
        "_step",
        "closing",
        "effects",
        "is_rewinding",
        "known_ops",
        "ops",
        "replies",
        "row",
    )

    def __init__(self, row: ChatRow, known_ops: set[str], now: Callable[[], float]) -> None:
        self.row = row
        self.known_ops = known_ops
        self.ops: dict[str, Op] = {}
        self.closing: Literal["deleted", "shutdown"] | None = None
        self.is_rewinding = False
        self._now = now
        self._step: Step | None = None
        self.replies: list[Thunk] = []  # run at the moment of the commit; they touch no state
        self.effects: list[Thunk] = []  # run in the chat after the commit, if it still lives

    @property
    def step(self) -> Step:
        """Made when it is first needed, so that a chat that waits holds none."""
        if self._step is None:
            self._step = Step()
        return self._step

    @property
    def at_work(self) -> list[Op]:
        """The open operations that keep the chat busy, which a background job does not."""
        return [op for op in self.ops.values() if op.tool != "job"]

    def take_step(self) -> Step | None:
        """The step, if it has anything to store. The next one begins."""
        if not (step := self._step):
            return None
        self._step = None
        return step

    def emit(self, event: Event) -> None:
        row = self.row
        row.seq += 1
        row.updated = self._now()
        event.chat, event.seq, event.time = row.id, row.seq, row.updated
        self.step.events.append(event)

    def send(self, reply: Reply[R], value: R) -> None:
        self.replies.append(partial(reply.send, value))

    def fail(self, reply: Reply[Any], error: Exception) -> None:
        self.replies.append(partial(reply.fail, error))

    def check_room(self, services: Services, *, urgent: bool = False) -> None:
        """Raise unless the chat may start an operation. An `urgent` one may go past the limits."""
        if self.closing == "deleted":
            raise RpcError("unknown_chat", "the chat is being deleted")
        if self.closing:
            raise RpcError("shutting_down", "the server is stopping")
        if self.is_rewinding:
            raise RpcError("chat_busy", "the chat is being rewound; try again")
        if urgent:
            return
        limits = services.limits
        if len(self.ops) >= limits.open_ops_per_chat:
            raise RpcError("overloaded", f"this chat has {limits.open_ops_per_chat} open operations")
        if len(self.known_ops) >= limits.ops_per_chat:
            raise RpcError("too_large", f"this chat has had {limits.ops_per_chat} operations; start another")
        services.disk_share.check(self.row.taker)

    def check_owns_draft(self) -> None:
        if owner := self.row.owner:
            raise RpcError("draft_failed", f"this chat works in the draft of {owner}; do that there")

    def start(
        self,
        id: str,
        tool: str,
        args: dict[str, Any],
        *,
        parent: str | None = None,
        by: str | None = None,
        fingerprint: bytes = b"",
    ) -> Op:
        op = self.ops[id] = Op(id, tool, args, parent, fingerprint)
        if not self.closing:
            self.row.cut_off = False
        self.known_ops.add(id)
        self.step.ops[id] = OpRow(id, tool, fingerprint)
        self.emit(OpStarted(op=id, tool=tool, args=args, parent=parent, by=by))
        op.seq = self.row.seq
        return op

    def move(self, op: Op, state: OpenState) -> None:
        check_transition(op.state, state)
        op.state = state

    def end(self, op: Op, status: Status, text: str, **details: Any) -> Outcome:
        check_transition(op.state, status)
        outcome = Outcome(op=op.id, status=status, text=text, **details)
        del self.ops[op.id]
        op.ended = True
        self.step.ops[op.id] = OpRow(op.id, op.tool, op.fingerprint, outcome)
        self.emit(OpEnded(op=op.id, outcome=outcome))
        for waiter in op.waiters:
            self.send(waiter, outcome)
        on_end, op.on_end, op.on_cancel = op.on_end, None, None
        if on_end:
            on_end(outcome)
        return outcome

    def refuse(self, op: Op, code: str, text: str) -> None:
        self.end(op, "timed_out" if code == "timed_out" else "failed", text, code=code)

    def cancel(self, op: Op, by: str | None) -> Literal["cancelled", "cancel_requested", "ended"]:
        if op.ended:
            return "ended"
        if op.state != "running":
            if op.on_cancel:
                op.on_cancel()
            why = ", because the server is stopping" if self.closing == "shutdown" else ""
            self.end(op, "cancelled", f"Cancelled before it started{why}. Nothing was changed.")
            return "cancelled"
        if not op.cancel_requested:
            op.cancel_requested = True
            self.emit(CancelRequested(op=op.id, by=by))
            if op.on_cancel:
                op.on_cancel()
        return "cancel_requested"

    def overdue(self, op: Op, also: Reply[Any] | None) -> None:
        """Let go of those who wait for a write that hangs. It has no outcome yet, so they get an error."""
        error = RpcError("still_running", f"the disk hangs, and {op.id} may still land; op.wait tells")
        for waiter in (*op.waiters, *([also] if also else [])):
            self.fail(waiter, error)
        op.waiters = []
