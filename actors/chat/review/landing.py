"""Bringing an accepted change to the disk, and knowing for certain whether it got there."""

from collections.abc import Callable

from msgspec import Struct, structs

from stagedoor.actors.change import Change
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Verdict
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.rows import ChangeRow
from stagedoor.actors.workspace.changes import Gate, Plan, Proposal, Refusal
from stagedoor.actors.workspace.files import Write
from stagedoor.actors.workspace.jobs import Apply, Recover
from stagedoor.protocol.commands.review import Answered
from stagedoor.protocol.lifecycle import Status
from stagedoor.runtime.reply import Reply

_MAX_ATTEMPTS = 8


class Lane:
    """A chat's file work, one job at a time, so that it happens in the order asked.

    Accepted changes go first: what is read or proposed after an accept sees it.
    """

    __slots__ = ("_busy", "_intake", "_landings")

    def __init__(self) -> None:
        self._landings: list[Callable[[], None]] = []
        self._intake: list[tuple[Op, Callable[[], None]]] = []
        self._busy = False

    def add_landing(self, start: Callable[[], None]) -> None:
        self._landings.append(start)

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
    """How a landing ended. With a `plan` the file is as planned; without, nothing was written."""

    status: Status
    text: str = ""
    code: str | None = None
    plan: Plan | None = None
    cause: str | None = None  # `text` for a person, where that differs

    @property
    def wrote(self) -> bool:
        return self.plan is not None and self.plan.change.before != self.plan.change.after


class Landing:
    """Plan, journal the plan, and swap it in if the file is still what the plan found; else plan again."""

    def __init__(
        self,
        ledger: Ledger,
        ports: Ports,
        lane: Lane,
        *,
        id: str,
        op: Op,
        source: Proposal | Change,
        verdict: Verdict,
        answer: Reply[Answered] | None,
        then: Callable[[Landed], None],
        undoes: ChangeRow | None = None,
    ) -> None:
        self._ledger = ledger
        self._ports = ports
        self._lane = lane
        self._op = op
        self._proposal = source if isinstance(source, Proposal) else None
        self._change = change = source.change if isinstance(source, Proposal) else source
        self._verdict = verdict
        self._answer = answer
        self._then = then
        self._undoes = undoes
        self._attempts = 0
        self._stored = self._change if answer and not undoes else None  # an approval stored its content
        self._row = ChangeRow(
            id=id,
            op=op.id,
            state="writing",
            kind=change.kind,
            time=ports.services.now(),
            path=change.path,
            undoes=undoes.id if undoes else None,
        )
        lane.add_landing(self._start)

    def _start(self) -> None:
        proposal = self._proposal
        if proposal and self._verdict.resolution == "accepted" and not self._change.contested:
            # The file is most likely still what the proposal found, which saves a look.
            self._intend(Plan(change=self._change, after_digest=proposal.after_digest, diff=proposal.diff))
        else:
            self._plan()

    def _plan(self) -> None:
        change, verdict = self._change, self._verdict
        self._ports.look(
            lambda files: files.plan(change, verdict.hunks, verdict.text), self._intend, self._refused
        )

    def _intend(self, plan: Plan) -> None:
        if plan.change.before == plan.change.after:
            return self._finish(Landed("ok", plan=plan))
        self._attempts += 1
        step, id = self._ledger.step, self._row.id
        step.changes[id] = self._row
        if plan.change != self._stored:
            step.contents[id] = self._stored = plan.change
        reply: Reply[bool] = self._ports.reply(
            lambda landed: self._written(plan, landed), lambda error: self._failed(plan, error)
        )
        job = Apply(Write(plan.change, id, Gate()), reply, lambda: self._ports.resume(self._overdue))
        self._ledger.effects.append(lambda: self._ports.disk(job))

    def _written(self, plan: Plan, landed: bool) -> None:
        if landed:
            self._finish(Landed("ok", plan=plan))
        elif self._attempts < _MAX_ATTEMPTS:
            self._ledger.step.changes[self._row.id] = structs.replace(self._row, state="accepted")
            self._plan()
        else:
            self._refused(Refusal("conflict", f"{plan.change.path} keeps changing. Nothing was written."))

    def _failed(self, plan: Plan, error: Exception) -> None:
        if isinstance(error, Refusal):
            return self._refused(error)
        # The workspace died with the write in hand, so only the disk knows.
        lost = Landed("lost", "The workspace crashed, and the write did not land. It was not tried again.")
        reply: Reply[bool] = self._ports.reply(
            lambda landed: self._finish(Landed("ok", plan=plan) if landed else lost),
            lambda error: (
                self._finish(Landed("lost", UNKNOWN))
                if isinstance(error, Refusal)
                else self._failed(plan, error)
            ),
        )
        self._ports.disk(Recover(plan.change, self._row.id, reply))

    def _overdue(self) -> None:
        if not self._op.ended:
            self._ledger.overdue(self._op, self._answer)

    def _refused(self, refusal: Refusal) -> None:
        statuses: dict[str, Status] = {"conflict": "conflict", "timed_out": "timed_out"}
        self._finish(
            Landed(statuses.get(refusal.code, "failed"), refusal.text, refusal.code, cause=refusal.cause)
        )

    def _finish(self, landed: Landed) -> None:
        ledger, row = self._ledger, self._row
        ledger.step.changes[row.id] = None
        if landed.plan and self._undoes:
            ledger.step.changes[self._undoes.id] = structs.replace(self._undoes, state="undone")
        elif landed.wrote:
            # `then` emits the event that tells of it.
            ledger.step.changes[row.id] = structs.replace(row, state="applied", seq=ledger.row.seq + 1)
        self._lane.release()
        self._then(landed)
        if self._answer:
            id = row.undoes or row.id
            if landed.plan:
                merged = "Merged with edits that were made on disk since." if landed.plan.rebased else ""
                ledger.send(self._answer, Answered(id=id, result="applied", text=merged))
            elif landed.status == "conflict":
                ledger.send(
                    self._answer, Answered(id=id, result="conflict", text=landed.cause or landed.text)
                )
            else:
                ledger.send(self._answer, Answered(id=id, result="failed", text=landed.cause or landed.text))


UNKNOWN = "The write was under way in a crash, and the file does not show whether it landed. Read it."
