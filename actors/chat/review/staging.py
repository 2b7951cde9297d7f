"""Staging changes: hold them or let them through, and land what was accepted."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct, structs

from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review import inline
from stagedoor.actors.chat.review.approvals import Approval, Approvals, Verdict
from stagedoor.actors.chat.review.landing import Landed, Lander, Lane
from stagedoor.actors.chat.review.sets import Sets
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.rows import ChangeRow
from stagedoor.actors.workspace.changes import Plan, Proposal, Refusal, Wish
from stagedoor.actors.workspace.text.hunks import unified_new
from stagedoor.protocol.commands.review import Answered
from stagedoor.protocol.shapes import Group
from stagedoor.runtime.reply import Reply

DONE = {"create": "Created", "edit": "Edited", "delete": "Deleted"}
_RESOLVED = "The file had been edited since the proposal, and the reviewer chose between the two. Read it."


class Offer(Struct, frozen=True):
    """A change to stage. The two halves of a move are staged in one call."""

    proposal: Proposal
    caution: str | None = None  # why it waits for a person in every mode
    moved_from: str | None = None
    moved_to: str | None = None

    @property
    def always_asks(self) -> bool:
        return bool(self.caution) or self.proposal.protected or self.proposal.change.contested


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
            lines = [f"{DONE[change.kind]} {change.path}.", plan.difference or diff]
        if self.note:
            lines.append(f"The reviewer's note: {self.note}")
        return "\n".join(line.rstrip("\n") for line in lines if line)


class _Accepted(Struct, frozen=True):
    row: ChangeRow
    proposal: Proposal
    then: Callable[[Fate], None]
    verdict: Verdict = Verdict()
    answer: Reply[Answered] | None = None


class Bundle:
    """Changes that depend on each other. Those that are accepted at once land as one set."""

    __slots__ = ("accepted",)

    def __init__(self) -> None:
        self.accepted: list[_Accepted] = []


class _Waiting(Struct, frozen=True):
    """A held change, in a quarter of a closure's memory."""

    staging: "Staging"
    op: Op
    row: ChangeRow
    proposal: Proposal
    bundle: Bundle | None
    then: Callable[[Fate], None]

    def __call__(self, verdict: Verdict, answer: Reply[Answered]) -> None:
        self.staging.decide(self, verdict, answer)


class Staging:
    __slots__ = ("_approvals", "_lander", "_landing_paths", "_lane", "_ledger", "_ports", "_sets")

    def __init__(self, ledger: Ledger, ports: Ports, approvals: Approvals, lane: Lane) -> None:
        self._ledger = ledger
        self._ports = ports
        self._approvals = approvals
        self._lane = lane
        self._lander = Lander(ledger, ports)
        self._sets = Sets(ledger, ports, lane)
        self._landing_paths: list[str] = []

    def is_landing(self, path: str) -> bool:
        return path in self._landing_paths

    def passes(self, op: Op, offers: Sequence[Offer]) -> bool:
        return self._approvals.lets_through(op) and not any(offer.always_asks for offer in offers)

    def stage(
        self,
        op: Op,
        offers: Sequence[Offer],
        then: Callable[[Fate], None],
        *,
        may_pass: bool,
        bundle: Bundle | None = None,
        group: Group | None = None,
    ) -> Refusal | None:
        """Let them all through, or hold them all, or say why neither can be. Each ends with a `then`."""
        approvals, changes = self._approvals, [offer.proposal.change for offer in offers]
        for change in changes:
            if refusal := approvals.path_busy(change.path):
                return refusal
        passes = may_pass and self.passes(op, offers)
        size = sum(change.size for change in changes)
        if not passes and (refusal := approvals.no_room(size, len(changes))):
            return refusal
        if not passes and op.state == "queued":
            self._ledger.move(op, "held")
            op.on_cancel = partial(approvals.withdraw, op)
        ids = {change.path: self._ports.services.new_id() for change in changes}
        for offer, change in zip(offers, changes, strict=True):
            row = ChangeRow(
                id=ids[change.path],
                op=op.id,
                state="accepted" if passes else "held",
                kind=change.kind,
                time=self._ports.services.now(),
                path=change.path,
                command=group.command if group else None,
                turn=op.parent,
                moved_from=offer.moved_from,
                moved_to=offer.moved_to,
                twin=ids.get(offer.moved_from or offer.moved_to or ""),
            )
            if passes:
                self._accept(op, bundle, _Accepted(row, offer.proposal, then))
            else:
                self._hold(op, row, offer, bundle, group, then)
        return None

    def _hold(
        self,
        op: Op,
        row: ChangeRow,
        offer: Offer,
        bundle: Bundle | None,
        group: Group | None,
        then: Callable[[Fate], None],
    ) -> None:
        proposal = offer.proposal
        if row.kind == "create" and proposal.hunks and not proposal.protected:
            proposal = structs.replace(proposal, diff="")  # a third copy of the text, while it waits
        decide = _Waiting(self, op, row, proposal, bundle, then)
        pending = self._approvals.pending_for(
            row.id,
            op,
            kind=row.kind,
            path=row.path,
            hunks=proposal.hunks,
            truncated=proposal.truncated,
            hunk_count=proposal.hunk_count,
            added=proposal.added,
            removed=proposal.removed,
            binary=proposal.encoding is None,
            remarks=[offer.caution, *proposal.remarks] if offer.caution else proposal.remarks,
            turn=op.parent,
            moved_from=row.moved_from,
            moved_to=row.moved_to,
            group=group,
        )
        self._approvals.hold(Approval(pending, op, proposal, decide, row.twin, bundle, offer.always_asks))

    def decide(self, waiting: "_Waiting", verdict: Verdict, answer: Reply[Answered]) -> None:
        row, proposal, then = waiting.row, waiting.proposal, waiting.then
        if verdict.action == "accept":
            accepted = structs.replace(row, state="accepted")
            return self._accept(
                waiting.op, waiting.bundle, _Accepted(accepted, proposal, then, verdict, answer)
            )
        text = f"The reviewer rejected the change to {row.path}. Nothing was written."
        then(Fate(row.id, proposal, Landed("rejected", text), verdict.note))
        self._ledger.send(answer, Answered(id=row.id, result="rejected"))

    def _accept(self, op: Op, bundle: Bundle | None, accepted: _Accepted) -> None:
        if op.state != "running":
            self._ledger.move(op, "running")
            op.on_cancel = None  # a write that was accepted is seen through
        self._landing_paths.append(accepted.proposal.change.path)
        if bundle is None:
            return inline.run(self._land_one(op, accepted))
        bundle.accepted.append(accepted)
        if len(bundle.accepted) == 1:
            inline.run(self._land_bundle(op, bundle))

    async def _land_one(self, op: Op, accepted: _Accepted) -> None:
        proposal, verdict, guess = accepted.proposal, accepted.verdict, None
        if verdict.resolution == "accepted" and not proposal.change.contested:
            # The file is most likely still what the proposal found.
            change, diff = proposal.change, proposal.diff
            if not diff and change.kind == "create" and proposal.hunks:
                diff = unified_new(change.path, proposal.hunks[0], self._ports.limits.result_diff_bytes)
            guess = Plan(change=change, after_digest=proposal.after_digest, diff=diff)
        stored = proposal.change if accepted.answer else None
        await self._lane.turn()
        landed = await self._lander.land(
            op,
            accepted.row,
            verdict.wish(proposal.change),
            answer=accepted.answer,
            guess=guess,
            stored=stored,
        )
        self._lane.release()
        self._finish(accepted, landed)

    async def _land_bundle(self, op: Op, bundle: Bundle) -> None:
        await self._lane.turn()
        members, bundle.accepted = sorted(bundle.accepted, key=lambda it: it.row.kind != "delete"), []
        rows = [member.row for member in members]
        self._ledger.step.changes.update({row.id: row for row in rows})
        wishes: list[Wish] = [member.verdict.wish(member.proposal.change) for member in members]
        landed = await self._sets.write(op, self._ports.services.new_id(), wishes, earlier=rows)
        self._lane.release()
        for index, member in enumerate(members):
            if landed.status != "ok":
                self._ledger.step.changes[member.row.id] = None
            self._finish(member, landed.of(index, member.proposal.change.path))

    def _finish(self, accepted: _Accepted, landed: Landed) -> None:
        row, change, verdict = accepted.row, accepted.proposal.change, accepted.verdict
        self._landing_paths.remove(change.path)
        if landed.plan and verdict.rebased:
            landed = structs.replace(landed, plan=structs.replace(landed.plan, difference=_RESOLVED))
        if landed.status == "conflict" and verdict.keep:  # the file changed just after it was checked
            self._ledger.step.changes[row.id] = structs.replace(row, state="expired")
            self._ledger.step.contents[row.id] = change
        accepted.then(Fate(row.id, accepted.proposal, landed, verdict.note))
        if accepted.answer:
            self._ledger.send(accepted.answer, landed.answer(row.id))
