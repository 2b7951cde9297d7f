"""A chat's pending queue: what waits for a person, and the one answer that each gets."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from msgspec import Struct, structs

from stagedoor.actors.change import Change
from stagedoor.actors.chat.budget import Account
from stagedoor.actors.chat.messages import Caller, Mirror
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.rows import ChangeRow
from stagedoor.actors.shell.rules.book import make_rule
from stagedoor.actors.workspace.changes import Proposal, Refusal, Wish, check_hunks_or_text
from stagedoor.protocol.commands.review import Answered, PendingResolve, PendingResolveAll, Results
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import PendingAdded, PendingResolved
from stagedoor.protocol.questions import check_answers
from stagedoor.protocol.shapes import Action, Answer, Pending, Resolution
from stagedoor.runtime.reply import Reply


class Verdict(Struct, frozen=True):
    action: Action = "accept"
    hunks: list[int] | None = None
    text: str | None = None
    note: str | None = None
    rebased: Change | None = None  # what it speaks of, if that is not the proposal
    keep: bool = False  # a conflict is not to be the end of the change
    answers: dict[str, Answer] = {}  # to a question

    @property
    def resolution(self) -> Resolution:
        if self.action == "reject":
            return "rejected"
        return "accepted" if self.hunks is None and self.text is None and not self.rebased else "merged"

    def wish(self, change: Change) -> Wish:
        return Wish(self.rebased or change, self.hunks, self.text)


class Approval(Struct, frozen=True):
    pending: Pending
    op: Op
    proposal: Proposal | None  # None for a command
    decide: Callable[[Verdict, Reply[Answered]], None]
    twin: str | None = None  # the other half of a move, which gets the same answer
    bundle: object = None  # the same for changes that depend on each other
    always_asks: bool = False

    @property
    def size(self) -> int:
        return self.proposal.change.size if self.proposal else len(self.pending.command or "")

    def row(self) -> ChangeRow:
        p = self.pending
        return ChangeRow(
            id=p.id,
            op=p.op,
            state="held",
            kind=p.kind,
            time=p.time,
            path=p.path,
            command=p.group.command if p.group else p.command,
            host=p.host,
            turn=p.turn,
            moved_from=p.moved_from,
            moved_to=p.moved_to,
            twin=self.twin,
        )


class _Echo:
    """The result of a move's second half, for a client that answers both halves in turn."""

    def __init__(self, action: Action) -> None:
        self.action = action
        self.reply: Reply[Answered] = Reply(self._arrive, self._arrive)
        self._result: Answered | Exception | None = None
        self._asker: Reply[Answered] | None = None

    def repeat(self, reply: Reply[Answered]) -> None:
        self._asker = reply
        if self._result:
            self._arrive(self._result)

    def _arrive(self, result: Answered | Exception) -> None:
        self._result = result
        if self._asker:
            self._asker.fail(result) if isinstance(result, Exception) else self._asker.send(result)


class Approvals:
    __slots__ = ("_echoes", "_ledger", "_paths", "_ports", "account", "held", "mirrored", "trusted_turn")

    def __init__(self, ledger: Ledger, ports: Ports, account: Account) -> None:
        self._ledger = ledger
        self._ports = ports
        self.account = account
        self.held: dict[str, Approval] = {}
        self.mirrored: dict[str, Pending] = {}  # of child chats
        self.trusted_turn: str | None = None
        self._paths: dict[str, str] = {}
        self._echoes: dict[str, _Echo] = {}

    def waiting(self) -> list[Pending]:
        own = [approval.pending for approval in self.held.values()]
        return sorted([*own, *self.mirrored.values()], key=lambda p: p.time) if self.mirrored else own

    def path_busy(self, path: str) -> Refusal | None:
        if holder := self._paths.get(path):
            return Refusal("path_busy", f"A change to {path} already waits ({holder}). Wait for its outcome.")
        return None

    def no_room(self, size: int, count: int = 1) -> Refusal | None:
        if shortage := self.account.shortage(size, count):
            return Refusal("too_many_pending", f"Not staged: {shortage}. Wait for answers first.")
        return None

    def lets_through(self, op: Op) -> bool:
        """Whether this operation's ordinary writes need no approval."""
        return self._ledger.row.mode == "auto" or (op.parent is not None and op.parent == self.trusted_turn)

    def pending_for(self, id: str, op: Op, **fields: Any) -> Pending:
        ledger = self._ledger
        return Pending(id=id, chat=ledger.row.id, op=op.id, time=self._ports.services.now(), **fields)

    def command_pending(
        self, id: str, op: Op, command: str, *, turn: str | None, remarks: list[str], suggested: list[str]
    ) -> Pending:
        return self.pending_for(
            id,
            op,
            kind="command",
            command=command,
            hunks=[],
            truncated=False,
            remarks=remarks,
            turn=turn,
            suggested_rules=suggested,
        )

    def hold(self, approval: Approval) -> None:
        """The caller has seen to it that the account has room."""
        pending, step = approval.pending, self._ledger.step
        self.account.take(approval.size)
        self.held[pending.id] = approval
        step.changes[pending.id] = approval.row()
        if approval.proposal:
            self._paths[approval.proposal.change.path] = pending.id
            step.contents[pending.id] = approval.proposal.change
        self.announce(PendingAdded(pending=pending))

    def withdraw(self, op: Op) -> list[Approval]:
        """Take back an operation's approvals. At shutdown they expire, so that their text stays readable."""
        approvals = [approval for approval in self.held.values() if approval.op is op]
        for approval in approvals:
            self.withdraw_one(approval.pending.id)
        return approvals

    def withdraw_one(self, id: str) -> None:
        if approval := self.held.get(id):
            resolution: Resolution = "expired" if self._ledger.closing == "shutdown" else "withdrawn"
            self._release(approval, PendingResolved(id=id, resolution=resolution))

    def announce(self, event: PendingAdded | PendingResolved) -> None:
        self._ledger.emit(event)
        if parent := self._ledger.row.parent:
            self._ledger.replies.append(partial(self._ports.directory.post, parent, Mirror(event)))

    def resolve(
        self, command: PendingResolve, caller: Caller, reply: Reply[Answered], rebased: Change | None = None
    ) -> None:
        approval = self.held.get(command.id)
        if approval is None:
            if (echo := self._echoes.pop(command.id, None)) and echo.action == command.action:
                return echo.repeat(reply)
            raise RpcError("unknown_pending", f"no approval {command.id!r} waits in this chat")
        verdict = self.verdict(approval, command)
        verdict = structs.replace(verdict, rebased=rebased, keep=command.keep_waiting or bool(rebased))
        if command.always:
            self._store_rules(approval.pending, verdict)
        if command.trust_turn and verdict.action == "accept" and approval.pending.turn:
            self.trusted_turn = approval.pending.turn
        self._decide(approval, verdict, caller, reply)
        self._decide_twin(approval, verdict, caller)

    def resolve_all(self, command: PendingResolveAll, caller: Caller, reply: Reply[Results]) -> None:
        self.check_note(command.note)
        shown = self.held.keys() if command.ids is None else set(command.ids)
        approvals = [approval for id, approval in self.held.items() if id in shown]
        verdict = Verdict(command.action, note=command.note or None, keep=command.keep_waiting)
        if command.action == "accept":
            approvals = [approval for approval in approvals if not approval.pending.question]
        if not approvals:
            self._ledger.send(reply, Results(results=[]))
        for approval, part in zip(approvals, _gather(len(approvals), reply), strict=True):
            self._decide(approval, verdict, caller, part)
        for approval in approvals:
            self._decide_twin(approval, verdict, caller)

    def _decide_twin(self, approval: Approval, verdict: Verdict, caller: Caller) -> None:
        if twin := self.held.get(approval.twin or ""):
            echo = self._echoes[twin.pending.id] = _Echo(verdict.action)
            if len(self._echoes) > self._ports.limits.pending_per_chat:
                del self._echoes[next(iter(self._echoes))]
            self._decide(twin, Verdict(verdict.action, keep=verdict.keep), caller, echo.reply)

    def _decide(self, approval: Approval, verdict: Verdict, caller: Caller, reply: Reply[Answered]) -> None:
        event = PendingResolved(
            id=approval.pending.id,
            resolution=verdict.resolution,
            by=caller.name,
            note=verdict.note,
            hunks=None if verdict.rebased else verdict.hunks,
        )
        self._release(approval, event)
        approval.decide(verdict, reply)

    def _release(self, approval: Approval, event: PendingResolved) -> None:
        del self.held[event.id]
        self.account.give_back(approval.size)
        row = None
        if event.resolution == "expired":
            row = structs.replace(approval.row(), state="expired")
        elif approval.proposal and event.resolution in ("accepted", "merged"):
            row = structs.replace(approval.row(), state="accepted")
        self._ledger.step.changes[event.id] = row
        if approval.proposal:
            del self._paths[approval.proposal.change.path]
        self.announce(event)

    def check_note(self, note: str | None) -> None:
        if note and len(note) > self._ports.limits.note_chars:
            raise RpcError("too_large", f"the note is over {self._ports.limits.note_chars} characters")

    def verdict(self, approval: Approval, command: PendingResolve) -> Verdict:
        """Check an answer before it counts, so that a wrong one leaves the approval waiting."""
        self.check_note(command.note)
        note, hunks, text, proposal = command.note or None, command.hunks, command.text, approval.proposal
        answers = self._checked_answers(approval.pending, command)
        if hunks is None and text is None:
            return Verdict(command.action, note=note, answers=answers)
        check_hunks_or_text(hunks, text)
        if command.action == "reject":
            raise RpcError("merge_not_applicable", "a reject takes no `hunks` or `text`")
        if proposal and command.base is not None:  # they speak of another diff, which only the workspace has
            return Verdict("reject" if hunks == [] else "accept", hunks or None, text, note)
        if proposal is None or proposal.change.kind == "delete" or proposal.encoding is None:
            what = approval.pending.kind if not approval.pending.binary else "binary change"
            raise RpcError("merge_not_applicable", f"a {what} is taken whole or not at all")
        if text is not None:
            self._check_text(text, proposal.encoding)
            return Verdict(text=text, note=note)
        kept = sorted(set(hunks or ()))
        if not kept:
            return Verdict("reject", note=note)
        if kept[0] < 0 or kept[-1] >= proposal.hunk_count:
            wrong = kept[0] if kept[0] < 0 else kept[-1]
            raise RpcError("invalid_params", f"no hunk {wrong}: there are {proposal.hunk_count}, from 0")
        whole = len(kept) == proposal.hunk_count and not proposal.change.contested
        return Verdict(hunks=None if whole else kept, note=note)

    def _checked_answers(self, pending: Pending, command: PendingResolve) -> dict[str, Answer]:
        if pending.question is None or command.action == "reject":
            if command.answers:
                raise RpcError("invalid_params", "`answers` goes with accepting a question")
            return {}
        answers = command.answers
        if answers is None:
            answers = {
                each.name: each.default for each in pending.question.fields if each.default is not None
            }
        if sum(len(str(each)) for each in answers.values()) > self._ports.limits.input_chars:
            raise RpcError("too_large", f"the answers are over {self._ports.limits.input_chars} characters")
        try:
            check_answers(pending.question, answers)
        except ValueError as error:
            raise RpcError("invalid_params", str(error)) from None
        return answers

    def _check_text(self, text: str, encoding: str) -> None:
        try:
            size = len(text.encode(encoding))
        except UnicodeEncodeError as error:
            char = f"U+{ord(text[error.start]):04X}"
            raise RpcError("merge_not_applicable", f"the file is {encoding}, which has no {char}") from None
        if size > self._ports.limits.file_bytes:
            raise RpcError("too_large", f"the text is over {self._ports.limits.file_bytes} bytes")

    def _store_rules(self, pending: Pending, verdict: Verdict) -> None:
        if verdict.action != "accept" or not pending.suggested_rules:
            raise RpcError(
                "invalid_params", "`always` goes with accepting a command that has suggested rules"
            )
        limit = self._ports.limits.rules_total
        if len(self._ports.services.rulebook.rules) + len(pending.suggested_rules) > limit:
            raise RpcError("too_large", f"there may be only {limit} rules; remove some first")
        root, host = self._ledger.row.root, bool(pending.host)
        self._ledger.step.rules += [
            make_rule("allow", rule, root, host=host) for rule in pending.suggested_rules
        ]


def _gather(count: int, reply: Reply[Results]) -> list[Reply[Answered]]:
    """Replies for `count` answers, which together answer `reply`, in order."""
    results: dict[int, Answered] = {}

    def arrive(index: int, answered: Answered) -> None:
        results[index] = answered
        if len(results) == count:
            reply.send(Results(results=[results[index] for index in range(count)]))

    return [Reply(partial(arrive, index), reply.fail) for index in range(count)]


def within_budget(pendings: Iterable[Pending], max_bytes: int) -> list[Pending]:
    """A listing whose later entries leave their hunks to `pending.get`."""
    listing = []
    for pending in pendings:
        max_bytes -= sum(len(h.old_text + h.new_text + h.before + h.after) + 100 for h in pending.hunks)
        cut = max_bytes < 0 and pending.hunks
        listing.append(structs.replace(pending, hunks=[], truncated=True) if cut else pending)
    return listing
