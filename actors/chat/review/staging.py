"""Staging a change: hold it or let it through, and land what was accepted."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Approval, Approvals, Verdict
from stagedoor.actors.chat.review.landing import Landed, Landing, Lane
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.workspace.changes import Proposal
from stagedoor.protocol.commands.review import Answered
from stagedoor.runtime.reply import Reply

_DONE = {"create": "Created", "edit": "Edited", "delete": "Deleted"}


class Fate(Struct, frozen=True):
    """What became of a staged change."""

    id: str
    proposal: Proposal
    landed: Landed
    note: str | None = None

    def tell(self, *, with_diff: bool) -> str:
        """For the model that proposed it."""
        change, plan = self.proposal.change, self.landed.plan
        if plan is None:
            lines = [self.landed.text]
        elif not self.landed.wrote:
            lines = [f"{change.path} was left as it is.", plan.difference]
        else:
            diff = plan.diff if with_diff and change.kind == "edit" else ""
            lines = [f"{_DONE[change.kind]} {change.path}.", plan.difference or diff]
        if self.note:
            lines.append(f"The reviewer's note: {self.note}")
        return "\n".join(line.rstrip("\n") for line in lines if line)


class Staging:
    __slots__ = ("_approvals", "_landing_paths", "_lane", "_ledger", "_ports")

    def __init__(self, ledger: Ledger, ports: Ports, approvals: Approvals, lane: Lane) -> None:
        self._ledger = ledger
        self._ports = ports
        self._approvals = approvals
        self._lane = lane
        self._landing_paths: list[str] = []

    def is_landing(self, path: str) -> bool:
        return path in self._landing_paths

    def must_ask(self, op: Op, proposal: Proposal) -> bool:
        return proposal.protected or proposal.change.contested or not self._approvals.lets_through(op)

    def hold(self, op: Op, proposal: Proposal, then: Callable[[Fate], None]) -> None:
        """The caller has seen to it that the path is free, and that the account has room."""
        change, id = proposal.change, self._ports.services.new_id()
        pending = self._approvals.pending_for(
            id,
            op,
            kind=change.kind,
            path=change.path,
            hunks=proposal.hunks,
            truncated=proposal.truncated,
            hunk_count=proposal.hunk_count,
            added=proposal.added,
            removed=proposal.removed,
            binary=proposal.encoding is None,
            remarks=proposal.remarks,
            turn=op.parent,
        )
        self._approvals.hold(Approval(pending, op, proposal, partial(self._decided, id, op, proposal, then)))

    def let_through(self, op: Op, proposal: Proposal, then: Callable[[Fate], None]) -> None:
        self._land(self._ports.services.new_id(), op, proposal, then, Verdict(), None)

    def _decided(
        self,
        id: str,
        op: Op,
        proposal: Proposal,
        then: Callable[[Fate], None],
        verdict: Verdict,
        answer: Reply[Answered],
    ) -> None:
        if verdict.action == "accept":
            return self._land(id, op, proposal, then, verdict, answer)
        text = f"The reviewer rejected the change to {proposal.change.path}. Nothing was written."
        then(Fate(id, proposal, Landed("rejected", text), verdict.note))
        self._ledger.send(answer, Answered(id=id, result="rejected"))

    def _land(
        self,
        id: str,
        op: Op,
        proposal: Proposal,
        then: Callable[[Fate], None],
        verdict: Verdict,
        answer: Reply[Answered] | None,
    ) -> None:
        def over(landed: Landed) -> None:
            self._landing_paths.remove(proposal.change.path)
            then(Fate(id, proposal, landed, verdict.note))

        if op.state != "running":
            self._ledger.move(op, "running")
            op.on_cancel = None  # a write that was accepted is seen through
        self._landing_paths.append(proposal.change.path)
        Landing(
            self._ledger,
            self._ports,
            self._lane,
            id=id,
            op=op,
            source=proposal,
            verdict=verdict,
            answer=answer,
            then=over,
        )
