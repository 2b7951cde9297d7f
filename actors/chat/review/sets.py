"""Landing a set of changes wholly or not at all.

The journal decides which: a crash before it has heard that all are in place rolls the set back.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct, structs

from stagedoor.actors.change import ChangeSet, Transfer
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review import inline
from stagedoor.actors.chat.review.displaced import displaced_folder
from stagedoor.actors.chat.review.landing import MAX_ATTEMPTS, NOT_LANDED, Landed, Lane, committed, settle
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.rows import ChangeRow
from stagedoor.actors.workspace.changes import Plan, Refusal, SetPlan, Wish
from stagedoor.actors.workspace.jobs import conclude_set, swap_set
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.shapes import PendingKind
from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.reply import Reply


class SetLanded(Struct, frozen=True):
    """How the landing of a set ended. Unless it is `ok` or `lost`, nothing was written."""

    status: Status
    text: str = ""  # for a person
    code: str | None = None
    wrote: bool = False
    plans: list[Plan] = []  # of what landed: one for each wish
    obstacles: dict[str, Refusal] = {}  # by path

    @property
    def conflicts(self) -> list[str]:
        return sorted(path for path, refusal in self.obstacles.items() if refusal.code == "conflict")

    def of(self, index: int, path: str) -> Landed:
        """For the wish at `index`."""
        if self.status == "ok":
            return Landed("ok", plan=self.plans[index])
        if path in self.obstacles:
            return Landed.refused(self.obstacles[path])
        cause = f"It lands only together with others. {self.text}" if self.obstacles else self.text
        return Landed(self.status, f"The change to {path} did not land. {cause}", self.code, cause=cause)

    @staticmethod
    def refused(refusal: Refusal, obstacles: dict[str, Refusal]) -> "SetLanded":
        status = Landed.refused(refusal).status
        status = "failed" if status == "timed_out" else status
        return SetLanded(
            status, refusal.cause, None if status == "lost" else refusal.code, obstacles=obstacles
        )


def deletes_first(wishes: Sequence[Wish]) -> list[Wish]:
    return sorted(wishes, key=lambda wish: wish.change.after is not None)


class Sets:
    __slots__ = ("_lane", "_ledger", "_ports")

    def __init__(self, ledger: Ledger, ports: Ports, lane: Lane) -> None:
        self._ledger = ledger
        self._ports = ports
        self._lane = lane

    async def land(self, op: Op, id: str, change_set: ChangeSet) -> SetLanded:
        """From a task: land it as the one change `id`. The caller ends `op`, whose cancel stops nothing."""

        async def land(reply: Reply[SetLanded]) -> None:
            if op.ended:
                return reply.send(SetLanded("failed", "It was cancelled. Nothing was written.", "cancelled"))
            if op.state != "running":
                self._ledger.move(op, "running")
            await self._lane.turn()
            wishes = deletes_first([Wish(change) for change in change_set.changes])
            landed = await self.write(op, id, wishes, change_set.transfers)
            self._lane.release()
            self._ledger.send(reply, landed)

        return await self._ports.ask(lambda reply: inline.run(land(reply)))

    async def write(
        self,
        op: Op,
        id: str,
        wishes: Sequence[Wish],
        transfers: Sequence[Transfer] = (),
        *,
        earlier: Sequence[ChangeRow] = (),
        undoing: bool = False,
    ) -> SetLanded:
        """`inline`, with the lane held. The set is the change `id`, unless it settles `earlier` ones."""
        ledger, obstacles = self._ledger, dict[str, Refusal]()
        try:
            for _ in range(MAX_ATTEMPTS):
                plan = await inline.look(
                    self._ports, lambda files: files.plan_set(wishes, transfers), slow=True
                )
                if obstacles := plan.obstacles:
                    raise _first_of(obstacles)
                intent = self._intent(op, id, plan, earlier, undoing)
                if not intent.files:
                    break
                ledger.step.changes[id], ledger.step.contents[id] = intent, plan.set
                await committed(ledger)
                if (way_back := await self._swap(plan.set, id)) is not None:
                    ledger.step.changes[id] = intent = structs.replace(
                        intent, swapped=True, way_back=way_back
                    )
                    await committed(ledger)
                    with suppress(Refusal):  # it has landed, whatever is left lying
                        await self._conclude(plan.set, id, stands=True)
                    break
            else:
                raise Refusal("conflict", "The files keep changing. Nothing was written.")
        except Refusal as refusal:
            ledger.step.changes[id] = None
            return SetLanded.refused(refusal, obstacles)
        ledger.step.changes[id] = None
        if intent.files or earlier:
            settle(ledger, op, intent, earlier, {change.path: change for change in plan.set.changes})
        return SetLanded("ok", wrote=bool(intent.files), plans=plan.plans)

    def _intent(
        self, op: Op, id: str, plan: SetPlan, earlier: Sequence[ChangeRow], undoing: bool
    ) -> ChangeRow:
        paths = plan.set.paths
        return ChangeRow(
            id=id,
            op=op.id,
            state="writing",
            kind=kind_in(plan.set, paths[0]) if paths else "edit",
            time=self._ports.services.now(),
            path=paths[0] if paths else None,
            files=len(paths),
            settles=[row.id for row in earlier],
            undoes=earlier[0].id if undoing else None,
        )

    async def _swap(self, change_set: ChangeSet, ticket: str) -> list[Transfer] | None:
        keep = displaced_folder(self._ports.services, self._ledger.row.id, ticket)
        try:
            return await inline.disk(self._ports, partial(swap_set, change_set, ticket, keep))
        except ActorDied:
            refusal = Refusal("lost", NOT_LANDED)
        except Refusal as error:
            if error.code != "internal":
                raise
            refusal = error
        await self._conclude(change_set, ticket, stands=False)
        raise refusal

    async def _conclude(self, change_set: ChangeSet, ticket: str, *, stands: bool) -> None:
        keep = displaced_folder(self._ports.services, self._ledger.row.id, ticket)
        while True:
            with suppress(ActorDied):
                return await inline.disk(self._ports, partial(conclude_set, change_set, ticket, keep, stands))


def kind_in(change_set: ChangeSet, path: str) -> PendingKind:
    for transfer in change_set.transfers:
        if transfer.path == path:
            return "delete" if transfer.source is None else "edit" if transfer.seen else "create"
    return next(change.kind for change in change_set.changes if change.path == path)


def _first_of(obstacles: dict[str, Refusal]) -> Refusal:
    """A failure counts before a conflict, since to resolve that would not help."""
    path, first = min(obstacles.items(), key=lambda each: each[1].code == "conflict")
    more = f" So do {len(obstacles) - 1} more." if len(obstacles) > 1 and first.code == "conflict" else ""
    return Refusal(
        first.code, f"{path} conflicts: {first.cause}{more}" if first.code == "conflict" else first.cause
    )
