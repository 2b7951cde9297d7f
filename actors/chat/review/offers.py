"""Turning what a process changed in its view into pending changes of its operation."""

from collections import Counter
from functools import partial
from operator import methodcaller

from msgspec import structs

from stagedoor.actors.agent.host import Changes, Report
from stagedoor.actors.change import Change
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Approvals
from stagedoor.actors.chat.review.landing import Landed
from stagedoor.actors.chat.review.staging import Bundle, Fate, Offer, Staging
from stagedoor.actors.chat.review.units import units_of
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.draft.interface import Collected, NeverRan
from stagedoor.actors.workspace.changes import Proposal, Refusal
from stagedoor.actors.workspace.refusals import shown
from stagedoor.actors.workspace.text.merge import same_data
from stagedoor.protocol.shapes import Group, Tally
from stagedoor.protocol.text import clean, shorten
from stagedoor.runtime.reply import Reply

_COMMAND_CHARS = 300
_MOST_REMARKS = 20
_COUNTED = {"rejected": "rejected", "conflict": "conflicts", "cancelled": "withdrawn"}
_ALSO_EDITED = "It is not only moved: its content changes too."


def holding_back(path: str) -> str:
    return f"The same action changed {shown(path)}, which has not landed. What this removes may be lost."


class Offers:
    """A chat's reviews, and those among them that wait for room in its pending queue."""

    __slots__ = ("_blocked", "approvals", "ledger", "offering", "ports", "staging")

    def __init__(self, ledger: Ledger, ports: Ports, approvals: Approvals, staging: Staging) -> None:
        self.ledger = ledger
        self.ports = ports
        self.approvals = approvals
        self.staging = staging
        self.offering: dict[str, Review] = {}  # those with more to offer, by operation
        self._blocked: dict[Review, None] = {}

    def block(self, review: "Review") -> None:
        self._blocked[review] = None
        self.approvals.account.when_freed(lambda: self.ports.resume(self._retry))

    def _retry(self) -> None:
        blocked, self._blocked = self._blocked, {}
        for review in blocked:
            review.try_offer()


class _Unit:
    """Changes that depend on each other, on their way into the queue."""

    def __init__(self, offers: list[Offer], reply: Reply[bool], *, is_bundle: bool) -> None:
        self.left = {offer.proposal.change.path: offer for offer in offers}
        self.reply = reply
        self.bundle = Bundle() if is_bundle else None
        self.is_whole = True

    def first_approval(self) -> list[Offer]:
        first = next(iter(self.left.values()))
        return [first, self.left[twin]] if (twin := first.moved_from or first.moved_to) else [first]


class Review:
    """One review of a view, for a running operation. `run` is for its task, and the rest for the chat."""

    def __init__(self, offers: Offers, op: Op, exit_code: int | None = None) -> None:
        self._offers = offers
        self._op = op
        command = op.args.get("command")
        command = shorten(command, _COMMAND_CHARS) if isinstance(command, str) else None
        self._group = Group(files=0, command=command, exit_code=exit_code)
        self._report = Report()
        self._counts: Counter[str] = Counter()
        self._collected = Collected([])
        self._moves: dict[str, str] = {}  # to where, by the path that was left
        self._staged_moves: set[str] = set()
        self._missing: str | None = None  # a change that brings content, and did not land unasked
        self._next: _Unit | None = None
        self._passing: Reply[bool] | None = None
        self._unsettled: set[str] = set()  # of the unit that is passing
        self._dropped: list[str] = []
        self._open = 0
        self._stopped = False
        self._when_stalled: list[Reply[None]] = []
        self._all_decided: Reply[None] | None = None

    async def run(self, view: Changes) -> Report:
        """Offer each change as there is room for it, and return once all are decided."""
        ports, report = self._offers.ports, self._report
        try:
            self._collected = collected = await view.collect()
        except NeverRan:
            raise
        except Refusal as refusal:
            self._remark(f"Its changes to files could not be collected, so none landed: {refusal.text}")
            return report
        self._moves = {old: new for new, old in collected.moves.items()}
        self._group = structs.replace(self._group, files=len(collected.paths) - len(self._moves))
        units = units_of(collected.paths, collected.moves)
        first_deferred = len(units)
        for done, paths in enumerate(units):
            try:
                # A plain delete goes last, once it is known whether all else has landed.
                change = await view.change(paths[0]) if len(paths) == 1 else None
                if change and change.after is None and done < first_deferred:
                    units.append(paths)
                    continue
                proposals = await self._describe(view, paths, change)
            except Refusal as refusal:
                ports.resume(partial(self._not_offered, paths[0], refusal.text))
                continue
            if proposals and not await ports.ask(partial(self._offer, proposals, len(paths) > 1)):
                ports.resume(partial(self._drop, [path for unit in units[done + 1 :] for path in unit]))
                break
        await ports.ask(self._wait)
        if self._counts:
            report.tally = Tally(files=self._counts.total(), **self._counts)
        report.kept += collected.kept
        for note in filter(None, (collected.changed, *collected.notes)):
            report.add(clean(note), surprise=False)
        for remark in collected.remarks:
            self._remark(remark, surprise=False)
        return report

    async def _describe(self, view: Changes, paths: list[str], only: Change | None) -> list[Proposal]:
        ports, proposals = self._offers.ports, []
        room = ports.limits.pending_bytes
        for path in paths:
            try:
                if change := only if len(paths) == 1 else await view.change(path):
                    if change.size > room:
                        raise Refusal("too_large", "It is larger than pending_bytes.")
                    proposals.append(await ports.looked(methodcaller("describe", change)))
                    room -= change.size
            except Refusal as refusal:
                ports.resume(partial(self._not_offered, path, refusal.text))
        return proposals

    def stop(self) -> None:
        """Withdraw what is held, and offer no more. What was accepted still lands."""
        self._stopped = True
        self._offers.offering.pop(self._op.id, None)
        self._stall()
        for approval in self._offers.approvals.withdraw(self._op):
            if approval.proposal:
                text = f"The change to {approval.proposal.change.path} was withdrawn by a cancel."
                self._report.withdrawn += 1
                self._settled(Fate(approval.pending.id, approval.proposal, Landed("cancelled", text)))
        self.try_offer()

    def when_stalled(self, reply: Reply[None]) -> None:
        """Answer once it has offered all, or all that there is room for."""
        self._when_stalled.append(reply)
        self.try_offer()

    def try_offer(self) -> None:
        if (unit := self._next) is None:
            return
        offers, op = self._offers, self._op
        while unit.left and not self._stopped:
            passes = unit.is_whole and offers.staging.passes(op, list(unit.left.values()))
            some = list(unit.left.values()) if passes else unit.first_approval()
            stage = partial(offers.staging.stage, bundle=unit.bundle, group=self._group)
            if stage(op, some, self._settled, may_pass=passes):
                offers.block(self)
                return self._stall()
            self._open += len(some)
            unit.is_whole = False
            for offer in some:
                change = offer.proposal.change
                del unit.left[change.path]
                self._staged_moves.update([change.path] * bool(offer.moved_to))
                if change.after and not passes and offers.approvals.lets_through(op):
                    self._missing = self._missing or change.path
            if passes:  # one unit at a time, since no budget bounds what is let through
                self._next, self._passing = None, unit.reply
                self._unsettled = {offer.proposal.change.path for offer in some}
                return
        self._next = None
        self._dropped = list(unit.left)
        unit.reply.send(not self._stopped)

    def _offer(self, proposals: list[Proposal], is_bundle: bool, reply: Reply[bool]) -> None:
        by_path = {proposal.change.path: proposal for proposal in proposals}
        offers = [self._offer_of(proposal, by_path) for proposal in proposals]
        if not self._stopped:
            self._offers.offering[self._op.id] = self
        self._next = _Unit(offers, reply, is_bundle=is_bundle)
        self.try_offer()

    def _offer_of(self, proposal: Proposal, unit: dict[str, Proposal]) -> Offer:
        change, cautions = proposal.change, self._collected.cautions
        caution = cautions.get(change.path)
        if old := unit.get(self._collected.moves.get(change.path, "")):
            # It is shown in place of both halves.
            remarks = [_ALSO_EDITED] * (not same_data(old.change.before, change.after)) + proposal.remarks
            remarks += [f"{shown(old.change.path)}: {remark}" for remark in old.remarks]
            caution = caution or cautions.get(old.change.path)
            return Offer(structs.replace(proposal, remarks=remarks), caution, moved_from=old.change.path)
        if (new := self._moves.get(change.path)) in unit:
            return Offer(proposal, caution, moved_to=new)
        if change.after is None and self._missing and not caution:
            caution = holding_back(new or self._missing)
        return Offer(proposal, caution)

    def _remark(self, line: str, *, surprise: bool = True) -> None:
        """For the agent and the person alike."""
        self._report.add(clean(line), surprise=surprise)
        if not surprise or len(self._report.remarks) < _MOST_REMARKS:
            self._report.remarks.append(clean(line))

    def _not_offered(self, path: str, why: str) -> None:
        self._report.decided.append(path)
        self._report.statuses.append("failed")
        self._counts["failed"] += 1
        self._missing = self._missing or path
        self._remark(f"The change to {path} cannot be offered, and did not land: {why}")

    def _drop(self, paths: list[str]) -> None:
        paths = self._dropped + paths
        self._report.decided += paths
        self._report.withdrawn += len(paths)
        self._counts["withdrawn"] += len([path for path in paths if path not in self._moves])
        self._remark(f"{len(paths)} further changes were discarded by the cancel.")

    def _settled(self, fate: Fate) -> None:
        report, landed, change = self._report, fate.landed, fate.proposal.change
        plan, path = landed.plan, change.path
        report.applied += [fate.id] * landed.wrote
        report.statuses.append(landed.status)
        report.notes += [fate.note] if fate.note else []
        report.merged |= bool(plan and plan.difference)
        report.decided.append(path)
        report.add(fate.tell(with_diff=False), surprise=not plan or bool(plan.difference or fate.note))
        if path not in self._staged_moves:
            counted = "applied" if landed.wrote else "unchanged" if plan else _COUNTED.get(landed.status)
            self._counts[counted or "failed"] += 1
        if change.after and not plan:
            self._missing = self._missing or path
        self._open -= 1
        self._unsettled.discard(path)
        if self._passing and not self._unsettled:
            self._passing.send(True)
        if self._all_decided and not self._open:
            self._all_decided.send(None)

    def _stall(self) -> None:
        stalled, self._when_stalled = self._when_stalled, []
        for reply in stalled:
            reply.send(None)

    def _wait(self, reply: Reply[None]) -> None:
        self._offers.offering.pop(self._op.id, None)
        self._stall()
        self._all_decided = reply
        if not self._open:
            reply.send(None)
