"""The rules of the file tools: read before you write, and one held change to a path."""

from functools import partial

from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Approvals
from stagedoor.actors.chat.review.landing import Lane
from stagedoor.actors.chat.review.staging import Fate, Staging
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.workspace.changes import Proposal, Reading, Refusal
from stagedoor.actors.workspace.files import ReadingTool, WritingTool
from stagedoor.protocol.limits import KIB
from stagedoor.protocol.tools import EditFile, ListDirectory, ReadFile, WriteFile

_SLOW_CHARS = 64 * KIB


class FileTools:
    __slots__ = ("_approvals", "_lane", "_ledger", "_ports", "_reads", "_staging")

    def __init__(
        self,
        ledger: Ledger,
        ports: Ports,
        approvals: Approvals,
        staging: Staging,
        lane: Lane,
        reads: dict[str, str],
    ) -> None:
        self._ledger = ledger
        self._ports = ports
        self._approvals = approvals
        self._staging = staging
        self._lane = lane
        self._reads = reads  # the digest of each file as this chat's agent last knew it

    def read(self, op: Op, tool: ReadingTool) -> None:
        self._lane.add(op, partial(self._start_reading, op, tool))

    def write(self, op: Op, tool: WritingTool) -> None:
        self._lane.add(op, partial(self._propose, op, tool, self._approvals.lets_through(op)))

    def _start_reading(self, op: Op, tool: ReadingTool) -> None:
        # A search may take seconds, and nothing that follows depends on it.
        slow = not isinstance(tool, ReadFile | ListDirectory)
        if slow:
            self._lane.release()

        def over(result: Reading | Refusal) -> None:
            if not slow:
                self._lane.release()
            # Also where the content is withheld, or a binary file could never be replaced or deleted.
            if result.path is not None and result.digest is not None:
                self._remember(result.path, result.digest)
            if isinstance(result, Refusal):
                return self._ledger.refuse(op, result.code, result.text)
            self._ledger.end(op, "ok", result.text, path=result.path)

        self._ledger.move(op, "running")
        self._ports.look(lambda files: files.read(tool), over, over, slow=slow)

    def _propose(self, op: Op, tool: WritingTool, unasked: bool) -> None:
        over = partial(self._proposed, op, tool, unasked)
        slow = isinstance(tool, WriteFile) and len(tool.content) > _SLOW_CHARS
        self._ports.look(lambda files: files.propose(tool), over, over, slow=slow)

    def _proposed(self, op: Op, tool: WritingTool, unasked: bool, result: Proposal | Refusal) -> None:
        self._lane.release()
        if op.ended:
            return
        if isinstance(result, Refusal):
            path, digest = result.path, result.digest
        else:
            before = result.change.before
            path, digest = result.change.path, None if before and before.link else result.before_digest
        if path is not None and self._staging.is_landing(path):
            # It was worked out on a file that this chat is about to replace.
            return self._lane.add(op, partial(self._propose, op, tool, unasked), first=True)
        refusal = self._objection(tool, path, digest) if path is not None else None
        if refusal:
            self._ledger.refuse(op, refusal.code, refusal.text)
        elif isinstance(result, Refusal):
            self._ledger.refuse(op, result.code, result.text)
        else:
            self._stage(op, tool, unasked, result)

    def _objection(self, tool: WritingTool, path: str, digest: str | None) -> Refusal | None:
        if holder := self._approvals.holder_of(path):
            return Refusal("path_busy", f"A change to {path} already waits ({holder}). Wait for its outcome.")
        if digest is None:
            return None
        if path not in self._reads:
            return Refusal("not_read", f"{path} exists, and this chat has not read it. Read it first.")
        if isinstance(tool, WriteFile) and self._reads[path] != digest:
            return Refusal("stale_read", f"{path} has changed since you read it. Read it again.")
        return None

    def _stage(self, op: Op, tool: WritingTool, unasked: bool, proposal: Proposal) -> None:
        change = proposal.change
        # An edit needs no fresh read, but neither does it show the agent what others changed.
        knows_all = not isinstance(tool, EditFile) or self._reads.get(change.path) == proposal.before_digest
        then = partial(self._ended, op, knows_all)
        if change.before == change.after:
            self._ledger.end(op, "ok", f"{change.path} already has this content.", path=change.path)
        elif unasked and not self._staging.must_ask(op, proposal):
            self._staging.let_through(op, proposal, then)
        elif shortage := self._approvals.account.shortage(change.size):
            self._ledger.refuse(op, "too_many_pending", f"Not staged: {shortage}. Wait for answers first.")
        else:
            self._ledger.move(op, "held")
            op.on_cancel = partial(self._approvals.withdraw, op)
            self._staging.hold(op, proposal, then)

    def _ended(self, op: Op, knows_all: bool, fate: Fate) -> None:
        landed, path = fate.landed, fate.proposal.change.path
        if landed.plan and knows_all:
            # What was proposed, not what landed: after a merge, a whole-file write must read first.
            self._remember(path, fate.proposal.after_digest)
        self._ledger.end(
            op,
            landed.status,
            fate.tell(with_diff=True),
            code=landed.code,
            path=path,
            diff=landed.plan.diff if landed.plan else None,
            merged=bool(landed.plan and landed.plan.difference),
            note=fate.note,
            changes=[fate.id] if landed.wrote else [],
        )

    def _remember(self, path: str, digest: str | None) -> None:
        if digest == self._reads.get(path):
            return
        if digest is None:
            del self._reads[path]
        else:
            self._reads[path] = digest
        self._ledger.step.records["read", path] = digest.encode() if digest else None
