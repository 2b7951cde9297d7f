"""Turning what a process changed in its view into pending changes of its operation."""

from functools import partial

from stagedoor.actors.agent.host import Changes, Report
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Approvals
from stagedoor.actors.chat.review.landing import Landed
from stagedoor.actors.chat.review.staging import Fate, Staging
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.draft.interface import NeverRan
from stagedoor.actors.workspace.changes import Proposal, Refusal
from stagedoor.protocol.events import ChangeApplied
from stagedoor.protocol.text import clean
from stagedoor.runtime.reply import Reply

_NAMED_PATHS = 20


class Offers:
    """The changes of all of a chat's reviews that wait for room in its pending queue."""

    __slots__ = ("_blocked", "approvals", "ledger", "ports", "staging")

    def __init__(self, ledger: Ledger, ports: Ports, approvals: Approvals, staging: Staging) -> None:
        self.ledger = ledger
        self.ports = ports
        self.approvals = approvals
        self.staging = staging
        self._blocked: list[Review] = []

    def block(self, review: "Review") -> None:
        self._blocked.append(review)
        self.approvals.account.when_freed(lambda: self.ports.resume(self._retry))

    def _retry(self) -> None:
        blocked, self._blocked = self._blocked, []
        for review in blocked:
            review.try_offer()


class Review:
    """One review of a view, for a running operation. `run` is for its task, and the rest for the chat."""

    def __init__(self, offers: Offers, op: Op) -> None:
        self._offers = offers
        self._op = op
        self._report = Report()
        self._next: tuple[Proposal, Reply[bool]] | None = None
        self._open = 0
        self._stopped = False
        self._all_decided: Reply[Report] | None = None

    async def run(self, view: Changes) -> Report:
        """Offer each change as there is room for it, and return once all are decided."""
        ports, report = self._offers.ports, self._report
        try:
            collected = await view.collect()
        except NeverRan:
            raise
        except Refusal as refusal:
            report.add(f"Its changes to files could not be collected, so none landed: {refusal.text}")
            return report
        for done, path in enumerate(collected.paths):
            try:
                if (change := await view.change(path)) is None:
                    continue
                proposal = await ports.looked(lambda files: files.describe(change))
            except Refusal as refusal:
                ports.resume(partial(self._not_offered, path, refusal.text))
                continue
            if not await ports.ask(partial(self._offer, proposal)):
                ports.resume(partial(self._drop, collected.paths[done:]))
                break
        await ports.ask(self._wait)
        if collected.kept:
            names = ", ".join(collected.kept[:_NAMED_PATHS]) + ", …" * (len(collected.kept) > _NAMED_PATHS)
            where = "stay in this chat's layer: later commands see them, the real folder does not"
            what = "Git-ignored and .git changes, and new empty folders,"
            report.add(clean(f"{what} are not reviewed, and {where}: {names}"), surprise=False)
        return report

    def stop(self) -> None:
        """Withdraw what is held, and offer no more. What was accepted still lands."""
        self._stopped = True
        for approval in self._offers.approvals.withdraw(self._op):
            if approval.proposal:
                text = f"The change to {approval.proposal.change.path} was withdrawn by a cancel."
                self._report.withdrawn += 1
                self._settled(Fate(approval.pending.id, approval.proposal, Landed("cancelled", text)))
        self.try_offer()

    def try_offer(self) -> None:
        if self._next is None:
            return
        offers, (proposal, reply) = self._offers, self._next
        change = proposal.change
        if self._stopped:
            pass
        elif change.size > offers.ports.limits.pending_bytes:
            self._not_offered(change.path, "It is larger than pending_bytes.")
        elif offers.approvals.holder_of(change.path):
            return offers.block(self)
        elif not offers.staging.must_ask(self._op, proposal):
            # One at a time, since no budget bounds what is let through.
            self._open += 1
            self._next = None
            return offers.staging.let_through(self._op, proposal, partial(self._passed, reply))
        elif offers.approvals.account.shortage(change.size):
            return offers.block(self)
        else:
            self._open += 1
            offers.staging.hold(self._op, proposal, self._settled)
        self._next = None
        reply.send(not self._stopped)

    def _offer(self, proposal: Proposal, reply: Reply[bool]) -> None:
        self._next = proposal, reply
        self.try_offer()

    def _passed(self, reply: Reply[bool], fate: Fate) -> None:
        self._settled(fate)
        reply.send(True)

    def _not_offered(self, path: str, why: str) -> None:
        self._report.decided.append(path)
        self._report.statuses.append("failed")
        self._report.add(clean(f"The change to {path} cannot be offered, and did not land: {why}"))

    def _drop(self, paths: list[str]) -> None:
        self._report.decided += paths
        self._report.withdrawn += len(paths)
        self._report.add(f"{len(paths)} further changes were discarded by the cancel.")

    def _settled(self, fate: Fate) -> None:
        report, plan, path = self._report, fate.landed.plan, fate.proposal.change.path
        if fate.landed.wrote:
            self._offers.ledger.emit(ChangeApplied(op=self._op.id, id=fate.id, path=path))
            report.applied.append(fate.id)
        report.statuses.append(fate.landed.status)
        report.notes += [fate.note] if fate.note else []
        report.merged |= bool(plan and plan.difference)
        report.decided.append(path)
        report.add(fate.tell(with_diff=False), surprise=not plan or bool(plan.difference or fate.note))
        self._open -= 1
        if self._all_decided:
            self._wait(self._all_decided)

    def _wait(self, reply: Reply[Report]) -> None:
        self._all_decided = reply
        if not self._open:
            reply.send(self._report)
