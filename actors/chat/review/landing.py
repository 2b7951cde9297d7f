"""Bringing an accepted change to the disk, and knowing for certain whether it got there."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Struct, structs

from stagedoor.actors.change import Change
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review import inline
from stagedoor.actors.chat.review.inline import Until
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.rows import ChangeRow
from stagedoor.actors.workspace.changes import Latch, Plan, Refusal, Wish
from stagedoor.actors.workspace.files import Write
from stagedoor.actors.workspace.jobs import Apply, recover
from stagedoor.protocol.commands.review import Answered
from stagedoor.protocol.events import ChangeApplied, ChangeUndone
from stagedoor.protocol.lifecycle import Status
from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.reply import Reply

MAX_ATTEMPTS = 8
FILE_TOOLS = frozenset({"write_file", "edit_file", "delete_file"})
UNKNOWN = "The write was under way in a crash, and the file does not show whether it landed. Read it."
NOT_LANDED = "The workspace crashed, and the write did not land. It was not tried again."

_STATUSES: dict[str, Status] = {"conflict": "conflict", "timed_out": "timed_out", "lost": "lost"}


class Lane:
    """A chat's file work, one job at a time, so that it happens in the order asked.

    Accepted changes go first: what is read or proposed after an accept sees it.
    """

    __slots__ = ("_busy", "_intake", "_landings")

    def __init__(self) -> None:
        self._landings: list[Callable[[], None]] = []
        self._intake: list[tuple[Op, Callable[[], None]]] = []
        self._busy = False

    def turn(self) -> Until[None]:
        """For a landing, which calls `release` when it is over."""
        return Until(lambda reply: self._landings.append(partial(reply.send, None)))

    def add(self, op: Op, start: Callable[[], None], *, first: bool = False) -> None:
        self._intake.insert(0 if first else len(self._intake), (op, start))

    def release(self) -> None:
        self._busy = False

    def advance(self) -> None:
        """Start the next job, if none runs. Each job calls `release` when it is over."""
        while not self._busy and (self._landings or self._intake):
            op, start = (None, self._landings.pop(0)) if self._landings else self._intake.pop(0)
            if op is None or not op.ended:
                self._busy = True
                start()


class Landed(Struct, frozen=True):
    """How a landing ended. With a `plan` the file is as planned. Unless it is `ok`, nothing was written."""

    status: Status
    text: str = ""
    code: str | None = None
    plan: Plan | None = None
    cause: str | None = None  # `text` for a person, where that differs
    wrote_set: bool = False  # in place of a `plan`, for a change of many files

    @property
    def wrote(self) -> bool:
        return self.plan.change.before != self.plan.change.after if self.plan else self.wrote_set

    @staticmethod
    def refused(refusal: Refusal) -> "Landed":
        status = _STATUSES.get(refusal.code, "failed")
        return Landed(status, refusal.text, None if status == "lost" else refusal.code, cause=refusal.cause)

    def answer(self, id: str) -> Answered:
        if self.status != "ok":
            text = self.cause or self.text
            return Answered(id=id, result="conflict" if self.status == "conflict" else "failed", text=text)
        if not self.wrote:
            return Answered(id=id, result="applied", text="Nothing to write.", unchanged=True)
        merged = "Merged with edits that were made on disk since." if self.plan and self.plan.rebased else ""
        return Answered(id=id, result="applied", text=merged)


def committed(ledger: Ledger) -> Until[None]:
    return Until(lambda reply: ledger.effects.append(partial(reply.send, None)))


def settle(
    ledger: Ledger, op: Op, intent: ChangeRow, earlier: Sequence[ChangeRow], written: Mapping[str, Change]
) -> list[str]:
    """Record and tell that a write has landed, and give the ids of the changes that it applied.

    It is a change of its own, unless it applies, undoes or redoes `earlier` ones. `written` is by path.
    """
    step, applied = ledger.step, []
    step.changes[intent.id] = None
    for row in earlier or [intent]:
        path = row.path or ""
        if row.files:
            row = structs.replace(row, way_back=intent.way_back, swapped=False)
        if intent.undoes:
            step.changes[row.id] = structs.replace(row, state="undone")
            ledger.emit(ChangeUndone(op=op.id, id=row.id, path=path))
            continue
        if row.state in ("accepted", "expired"):
            if path not in written:
                step.changes[row.id] = None
                continue
            step.contents[row.id] = written[path]
        step.changes[row.id] = structs.replace(row, state="applied", seq=ledger.row.seq + 1)
        if op.tool not in FILE_TOOLS:  # whose end tells of it
            ledger.emit(
                ChangeApplied(
                    op=op.id,
                    id=row.id,
                    path=path,
                    kind=row.kind,
                    moved_from=row.moved_from,
                    moved_to=row.moved_to,
                )
            )
        applied.append(row.id)
    return applied


class Lander:
    """Lands single changes. Its methods run `inline`, and their caller holds the lane."""

    __slots__ = ("_ledger", "_ports")

    def __init__(self, ledger: Ledger, ports: Ports) -> None:
        self._ledger = ledger
        self._ports = ports

    async def land(
        self,
        op: Op,
        row: ChangeRow,
        wish: Wish,
        *,
        answer: Reply[Any] | None,
        guess: Plan | None = None,
        stored: Change | None = None,
        undone: ChangeRow | None = None,
    ) -> Landed:
        """Plan, journal the plan, and swap it in if the file is still what the plan found; else plan again.

        A `guess` at the plan saves a look. `stored` is the content that the journal has for `row`. Whoever
        waits for `answer` is let go if the disk hangs.
        """
        ledger, intent = self._ledger, structs.replace(row, state="writing")
        try:
            for _ in range(MAX_ATTEMPTS):
                plan = guess or await inline.look(
                    self._ports, lambda files: files.plan(wish.change, wish.hunks, wish.text)
                )
                if plan.change.before == plan.change.after:
                    break
                ledger.step.changes[row.id] = intent
                if plan.change != stored:
                    ledger.step.contents[row.id] = stored = plan.change
                await committed(ledger)
                if await self._write(op, plan.change, row.id, answer):
                    break
                ledger.step.changes[row.id], guess = structs.replace(row, state="accepted"), None
            else:
                raise Refusal("conflict", f"{row.path} keeps changing. Nothing was written.")
            landed = Landed("ok", plan=plan)
        except Refusal as refusal:
            landed = Landed.refused(refusal)
        ledger.step.changes[row.id] = None
        if landed.wrote or (landed.plan and undone):
            settle(ledger, op, intent, [undone] if undone else [], {})
        return landed

    async def _write(self, op: Op, change: Change, ticket: str, answer: Reply[Any] | None) -> bool:
        ports = self._ports

        def overdue() -> None:
            if not op.ended:
                self._ledger.overdue(op, answer)

        write = Write(change, ticket, Latch())
        try:
            return await inline.disk(ports, lambda reply: Apply(write, reply, partial(ports.resume, overdue)))
        except ActorDied:
            pass
        while True:  # the workspace died with the write in hand, so only the disk knows
            try:
                landed = await inline.disk(ports, partial(recover, change, ticket))
            except Refusal:
                raise Refusal("lost", UNKNOWN) from None
            except ActorDied:
                continue
            if not landed:
                raise Refusal("lost", NOT_LANDED)
            return True
