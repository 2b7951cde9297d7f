"""Where a tool's write goes, in a chat that has a draft."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from msgspec import Struct

from stagedoor.actors.change import Change
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.staging import DONE, Fate
from stagedoor.actors.chat.step import Ledger, Op, Thunk
from stagedoor.actors.workspace.changes import Proposal, Refusal
from stagedoor.actors.workspace.paths import is_under_git
from stagedoor.actors.workspace.text.merge import same_data
from stagedoor.runtime.reply import Reply

Afterwards = Callable[[Callable[[Fate], None], Fate], None]  # runs between a landing and its outcome


def goes_to_draft(ports: Ports, path: str) -> bool:
    """What lies outside the workspace, or in `.git`, is no part of a draft's review, and has its own."""
    return ports.draft_key.is_on and not path.startswith("/") and not is_under_git(path)


async def against_real(ports: Ports, change: Change) -> Change | None:
    """The change as the real folder would get it, if it began from a version that only the draft has."""
    if not ports.has_draft or change.path.startswith("/"):
        return None
    return await ports.in_draft(lambda draft: draft.against_real(change))


async def put_in_draft(ports: Ports, change: Change) -> None:
    if not await ports.in_draft(lambda draft: draft.write(change)):
        raise Refusal("stale_read", f"{change.path} has just changed. Read it again.")


class DraftWrite(Struct, frozen=True):
    """A file tool's change to the files as the draft has them. The async methods are tasks of the chat."""

    ledger: Ledger
    ports: Ports
    op: Op
    proposal: Proposal
    learn: Thunk  # the agent now knows the file as proposed
    stage: Callable[[Proposal, Afterwards | None], None]
    release: Thunk  # the chat's lane

    def start(self) -> None:
        self.ports.spawn(self._run)

    async def _run(self) -> None:
        ports, change, op = self.ports, self.proposal.change, self.op
        try:
            if goes_to_draft(ports, change.path):
                await self._write(partial(put_in_draft, ports, change))
            elif (real := await against_real(ports, change)) is None:
                self._unless_ended(partial(self.stage, self.proposal, None))
            elif same_data(real.before, real.after):  # it only takes back what the draft has
                await self._write(self._show_real)
            else:
                described = await ports.looked(lambda files: files.describe(real))
                self._unless_ended(partial(self.stage, described, self._after_landing))
        except Refusal as refusal:
            self._unless_ended(partial(self.ledger.refuse, op, refusal.code, refusal.text))
        ports.resume(self.release)

    def _unless_ended(self, work: Thunk) -> None:
        self.ports.resume(lambda: self.op.ended or work())

    async def _write(self, write: Callable[[], Awaitable[None]]) -> None:
        if not await self.ports.ask(self._begin):
            return
        await write()
        change, diff = self.proposal.change, self.proposal.diff
        text = f"{DONE[change.kind]} {change.path} in your draft.\n{diff * (change.kind == 'edit')}".rstrip(
            "\n"
        )
        self.ports.resume(self.learn)
        self.ports.resume(partial(self.ledger.end, self.op, "ok", text, path=change.path, diff=diff))

    def _begin(self, reply: Reply[bool]) -> None:
        if not self.op.ended:
            self.ledger.move(self.op, "running")
        # Only once its start is stored, or a call that is sent again after a crash could write twice.
        self.ledger.send(reply, not self.op.ended)

    async def _show_real(self) -> None:
        await self.ports.in_draft(lambda draft: draft.show_real(self.proposal.change.path))

    def _after_landing(self, then: Callable[[Fate], None], fate: Fate) -> None:
        async def drop_own_version() -> None:
            with suppress(Refusal):  # the draft follows the real file at its next step
                await self._show_real()
            self.ports.resume(partial(then, fate))

        self.ports.spawn(drop_own_version) if fate.landed.plan else then(fate)
