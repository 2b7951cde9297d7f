"""Answers that look before they count: those that leave a conflict waiting, and those to a whole group."""

from collections.abc import Collection
from functools import partial

from msgspec import structs

from stagedoor.actors.change import Change
from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.review import inline
from stagedoor.actors.chat.review.approvals import Approval
from stagedoor.actors.chat.review.landing import Landed, Lane
from stagedoor.actors.chat.review.offers import Offers, holding_back
from stagedoor.actors.chat.review.sets import deletes_first
from stagedoor.actors.workspace.changes import Refusal, Wish
from stagedoor.actors.workspace.files import Files, finished
from stagedoor.protocol.commands.review import Answered, PendingResolve, PendingResolveAll, Results
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.reply import Reply


def as_shown(files: Files, change: Change, base: str | None) -> Change:
    """The change that an answer with this `base` speaks of."""
    if base is None:
        return change
    rebased = finished(lambda: files.rebased(change))
    if rebased.base != base:
        raise Refusal("conflict", "it has changed again since it was shown. Look at it anew.")
    return rebased.change


class Answers:
    __slots__ = ("_approvals", "_lane", "_ledger", "_offers", "_ports")

    def __init__(self, offers: Offers, lane: Lane) -> None:
        self._offers = offers
        self._approvals = offers.approvals
        self._ledger = offers.ledger
        self._ports = offers.ports
        self._lane = lane

    def resolve(self, command: PendingResolve, caller: Caller, reply: Reply[Answered]) -> None:
        approval = self._approvals.held.get(command.id)
        careful = command.keep_waiting or command.base is not None
        if careful and approval and approval.proposal:
            verdict = self._approvals.verdict(approval, command)
            if verdict.action == "accept":
                wish = verdict.wish(approval.proposal.change)
                return inline.run(self._accept_if_clear(approval, wish, command, caller, reply))
        self._approvals.resolve(command, caller, reply)

    def resolve_all(self, command: PendingResolveAll, caller: Caller, reply: Reply[Results]) -> None:
        if command.op is None and not (command.keep_waiting and command.action == "accept"):
            return self._approvals.resolve_all(command, caller, reply)
        if command.op is not None and command.ids is not None:
            raise RpcError("invalid_params", "give `ids` or `op`, not both")
        self._approvals.check_note(command.note)
        inline.run(self._answer_in_rounds(command, caller, reply))

    async def _accept_if_clear(
        self, approval: Approval, wish: Wish, command: PendingResolve, caller: Caller, reply: Reply[Answered]
    ) -> None:
        twin = self._approvals.held.get(approval.twin or "")
        others = [Wish(twin.proposal.change)] if twin and twin.proposal else []

        def check(files: Files) -> tuple[Change, dict[str, Refusal]]:
            change = as_shown(files, wish.change, command.base)
            wishes = [structs.replace(wish, change=change), *others]
            if approval.bundle:
                return change, files.plan_set(deletes_first(wishes), ()).obstacles
            finished(lambda: files.plan(change, wish.hunks, wish.text))
            return change, {}

        await self._lane.turn()
        try:
            change, obstacles = await inline.look(self._ports, check, slow=True)
        except Refusal as refusal:
            change, obstacles = wish.change, {wish.change.path: refusal}
        self._lane.release()
        if obstacles and command.id in self._approvals.held:
            return self._ledger.send(reply, _waits(approval, obstacles))
        rebased = None if command.base is None else change
        self._ports.guarded(lambda reply: self._approvals.resolve(command, caller, reply, rebased), reply)

    async def _answer_in_rounds(
        self, command: PendingResolveAll, caller: Caller, reply: Reply[Results]
    ) -> None:
        """A group may be larger than the queue, whose room each round frees for the next."""
        held, accepts = self._approvals.held, command.action == "accept"
        if command.op is None:
            ids = held.keys() if command.ids is None else set(command.ids)
            chosen = [approval for id, approval in held.items() if id in ids or approval.twin in ids]
        else:
            chosen = self._group(command.op)
        results: list[Answered] = []
        met: set[str] = set()
        stuck: dict[object, dict[str, Refusal]] = {}  # by bundle, and by operation for its deletes
        while chosen:
            met.update(approval.pending.id for approval in chosen)
            waiting = await self._find_waiting(chosen, stuck) if accepts and command.keep_waiting else {}
            going = [approval.pending.id for approval in chosen if approval.pending.id not in waiting]
            some = structs.replace(command, ids=going, op=None)
            try:
                answered = await inline.answer(
                    self._ports, partial(self._approvals.resolve_all, some, caller)
                )
            except RpcError as error:
                return reply.fail(error)
            answers = waiting | {answer.id: answer for answer in answered.results}
            results += [
                structs.replace(answers[each.pending.id], moved_to=each.pending.moved_to)
                for each in chosen
                if each.pending.id in answers
            ]
            if command.op is None:
                break
            if review := self._offers.offering.get(command.op):
                await inline.answer(self._ports, review.when_stalled)
            chosen = [approval for approval in self._group(command.op) if approval.pending.id not in met]
            if accepts:  # nobody has seen why these wait
                flagged = [approval for approval in chosen if approval.always_asks]
                met.update(id for each in flagged for id in (each.pending.id, each.twin) if id)
                chosen = [approval for approval in chosen if approval.pending.id not in met]
        self._ledger.send(reply, Results(results=results))

    def _group(self, op: str) -> list[Approval]:
        return [each for each in self._approvals.held.values() if each.op.id == op and each.proposal]

    async def _find_waiting(
        self, chosen: Collection[Approval], stuck: dict[object, dict[str, Refusal]]
    ) -> dict[str, Answered]:
        """Those that cannot land, those that land only with them, and their groups' deletes."""
        changes = [(each, each.proposal.change) for each in chosen if each.proposal]
        wishes = deletes_first([Wish(change) for _, change in changes])
        await self._lane.turn()
        try:
            plan = await inline.look(self._ports, lambda files: files.plan_set(wishes, ()), slow=True)
            obstacles = plan.obstacles
        except Refusal as refusal:
            obstacles = {change.path: refusal for _, change in changes}
        self._lane.release()
        for approval, change in changes:
            if refusal_here := obstacles.get(change.path):
                stuck.setdefault(approval.bundle or approval.pending.id, {})[change.path] = refusal_here
                if change.after:
                    stuck.setdefault(
                        approval.op, {change.path: Refusal("conflict", holding_back(change.path))}
                    )
        waiting = {}
        for approval, change in changes:
            id = approval.pending.id
            if id not in self._approvals.held:
                continue
            if own := stuck.get(approval.bundle or id):
                waiting[id] = _waits(approval, own)
            elif change.after is None and not approval.bundle and approval.op in stuck:
                (cause,) = stuck[approval.op].values()
                waiting[id] = _waits(approval, {change.path: cause})
        return waiting


def _waits(approval: Approval, obstacles: dict[str, Refusal]) -> Answered:
    path = approval.pending.path if approval.pending.path in obstacles else next(iter(obstacles))
    answer = Landed.refused(obstacles[path]).answer(approval.pending.id)
    text = answer.text if path == approval.pending.path else f"It lands only with {path}: {answer.text}"
    return structs.replace(answer, text=text, waiting=True)
