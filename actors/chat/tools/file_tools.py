"""The rules of the file tools: read before you write, and one held change to a path."""

from functools import partial

from stagedoor.actors.change import Change
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Approvals
from stagedoor.actors.chat.review.landing import Lane
from stagedoor.actors.chat.review.staging import Fate, Offer, Staging
from stagedoor.actors.chat.step import Ledger, Op, Thunk
from stagedoor.actors.chat.tools.draft_writes import Afterwards, DraftWrite, goes_to_draft
from stagedoor.actors.workspace.changes import Proposal, Reading, Refusal
from stagedoor.actors.workspace.files import Propose, ReadingTool, WritingTool
from stagedoor.actors.workspace.reads import Known, after_reading, objection
from stagedoor.protocol.limits import KIB
from stagedoor.protocol.tools import EditFile, ListDirectory, ReadFile, WriteFile

_SLOW_CHARS = 64 * KIB


def _nothing() -> None:
    pass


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
        self._reads = reads  # what this chat's agent has been shown of each file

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
                seen = Known(result.digest)
                if isinstance(tool, ReadFile) and isinstance(result, Reading):
                    seen = after_reading(self._seen(result.path), tool, result)
                self.remember(result.path, seen)
            if isinstance(result, Refusal):
                return self._ledger.refuse(op, result.code, result.text)
            self._ledger.end(op, "ok", result.text, path=result.path)

        self._ledger.move(op, "running")
        self._ports.look_in_draft(lambda files: files.read(tool), over, slow=slow)

    def _propose(self, op: Op, tool: WritingTool, unasked: bool) -> None:
        over = partial(self._proposed, op, tool, unasked)
        slow = isinstance(tool, WriteFile) and len(tool.content) > _SLOW_CHARS
        self._ports.look_in_draft(Propose(tool), over, slow=slow)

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
        refusal = self._objection(tool, path, digest, result) if path is not None else None
        if refusal:
            self._ledger.refuse(op, refusal.code, refusal.text)
        elif isinstance(result, Refusal):
            self._ledger.refuse(op, result.code, result.text)
        else:
            self._place(op, tool, unasked, result)

    def _objection(
        self, tool: WritingTool, path: str, digest: str | None, result: Proposal | Refusal
    ) -> Refusal | None:
        if refusal := self._approvals.path_busy(path):
            return refusal
        change = result.change if isinstance(result, Proposal) else Change(path, None, None)
        replacement = change if isinstance(tool, WriteFile) else None
        line_chars = self._ports.limits.line_chars
        return objection(path, self._seen(path), digest, replacement, line_chars) if digest else None

    def _place(self, op: Op, tool: WritingTool, unasked: bool, proposal: Proposal) -> None:
        ports, change, known = self._ports, proposal.change, self._seen(proposal.change.path)
        # An edit needs no fresh read, but neither does it show the agent what others changed.
        knows_all = not isinstance(tool, EditFile) or (known and known.digest == proposal.before_digest)
        seen = Known(proposal.after_digest) if proposal.after_digest else None
        if seen and known and isinstance(tool, EditFile):
            seen = known._replace(digest=seen.digest)
        learn = partial(self.remember, change.path, seen) if knows_all else _nothing
        if change.before == change.after:
            self._ledger.end(op, "ok", f"{change.path} already has this content.", path=change.path)
        elif goes_to_draft(ports, change.path) or ports.has_draft:
            stage = partial(self._stage, op, unasked, learn)
            write = DraftWrite(self._ledger, ports, op, proposal, learn, stage, self._lane.release)
            self._lane.add(op, write.start, first=True)
        else:
            self._stage(op, unasked, learn, proposal)

    def _stage(
        self, op: Op, unasked: bool, learn: Thunk, proposal: Proposal, afterwards: Afterwards | None = None
    ) -> None:
        then = partial(self._ended, op, learn)
        if refusal := self._staging.stage(
            op, [Offer(proposal)], partial(afterwards, then) if afterwards else then, may_pass=unasked
        ):
            self._ledger.refuse(op, refusal.code, refusal.text)

    def _ended(self, op: Op, learn: Thunk, fate: Fate) -> None:
        landed, path = fate.landed, fate.proposal.change.path
        if landed.plan:
            learn()  # what was proposed, not what landed: after a merge, a whole-file write must read first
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

    def forget_reads(self) -> None:
        for path in list(self._reads):
            self.remember(path, None)

    def _seen(self, path: str) -> Known | None:
        return Known.parse(self._reads[path]) if path in self._reads else None

    def remember(self, path: str, seen: Known | None) -> None:
        if seen == self._seen(path):
            return
        if seen is None:
            del self._reads[path]
        else:
            self._reads[path] = str(seen)
        self._ledger.step.records["read", path] = str(seen).encode() if seen else None
