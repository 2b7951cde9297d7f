"""An operation that an agent carries out itself. Its tasks call the public methods only."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import json, structs

from stagedoor.actors.agent.host import Changes, Permit, Report
from stagedoor.actors.chat.review.approvals import Approval, Verdict
from stagedoor.actors.chat.review.offers import Offers, Review
from stagedoor.actors.chat.step import Op
from stagedoor.actors.chat.tools.calls import shown_args
from stagedoor.actors.chat.tools.command_run import CommandRun
from stagedoor.actors.chat.tools.hints import hints
from stagedoor.actors.chat.tools.network import access_of
from stagedoor.actors.shell.messages import Captured, Peek
from stagedoor.actors.shell.rules import judge as rules
from stagedoor.actors.shell.rules.ruling import rule_on
from stagedoor.protocol.commands.review import Answered
from stagedoor.protocol.events import OpRunning, Output
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.questions import question_text
from stagedoor.protocol.shapes import Outcome, Question
from stagedoor.protocol.text import shorten
from stagedoor.protocol.tools import RunShell
from stagedoor.runtime.reply import Reply

_INEXACT = "This is the agent's title for the command. It did not give the exact text."
_WITHDRAWN = "The agent no longer waits for an answer."
_NOT_A_COMMAND = "This is no shell command: the agent asks to use a tool of its own."


class HostedOp:
    def __init__(self, offers: Offers, turn: str, id: str, tool: str, args: dict[str, Any]) -> None:
        self.id = id
        self.refused = False
        self.ended = False
        self._offers = offers
        self._ledger = offers.ledger
        self._ports = offers.ports
        self._turn = turn
        self._called_off = False
        self._question: Reply[Permit] | None = None
        self._accepted: Callable[[], None] | None = None  # tells the person that it has started
        self._note: str | None = None
        self._review: Review | None = None
        self._run: CommandRun | None = None
        self._outcome: Outcome | None = None
        self._ports.resume(partial(self._start, id, tool, args))

    def begin(self) -> None:
        self._ports.resume(self._begin)

    def output(self, text: str) -> None:
        self._ports.resume(partial(self._output, text))

    def end(self, status: Status, text: str, **details: Any) -> None:
        self._ports.resume(partial(self._end, status, text, details))

    def refuse(self, code: str, text: str, *, urgent: bool = False) -> Permit:
        self.refused = True
        self.end("failed", text, code=code)
        return Permit(allowed=False, news=text, urgent=urgent)

    def withdraw(self) -> None:
        """Take back its question, if it has one."""
        self._ports.resume(self._withdraw)

    def call_off(self) -> None:
        def call_off() -> None:
            self._called_off = True
            self._withdraw()
            if self._review:
                self._review.stop()

        self._ports.resume(call_off)

    def abandon(self) -> None:
        """Its task has failed, and will not end it."""
        self._ports.resume(self._abandon)

    async def ask(self, question: Question) -> Permit:
        text, most = question_text(question), self._ports.limits.command_bytes
        if len(json.encode(question)) > most:
            return self.refuse("too_large", f"The question is over {most} bytes.", urgent=True)
        return await self._permit(partial(self._hold, text, [], [], question=question))

    async def permit_plan(self, plan: str) -> Permit:
        if len(plan.encode()) > (most := self._ports.limits.command_bytes):
            return self.refuse(
                "too_large", f"The plan is over {most} bytes. Write a shorter one.", urgent=True
            )
        return await self._permit(partial(self._hold, plan, [], [], plan=plan))

    async def permit_tool(
        self, description: str, remarks: list[str], *, in_every_mode: bool, rule: str | None = None
    ) -> Permit:
        services, root, judged = self._ports.services, self._ledger.row.root, rules.Verdict("ask")
        if rule:
            allow, deny = services.rulebook.patterns("allow", root), services.rulebook.patterns("deny", root)
            judged = await services.offload(partial(rules.judge, rule, allow, deny), abandon=True)
        if judged.decision == "deny":
            return self.refuse("denied", f"The user's rule `{judged.rule}` forbids this tool.")
        most = services.limits.command_bytes
        if rule and len(description.encode()) > most:  # a reviewer would see only a part
            return self.refuse("too_large", f"Not run: the arguments are over {most} bytes.")

        def decide(reply: Reply[Permit]) -> None:
            trusted = judged.decision == "allow" or self._ledger.row.mode == "auto"
            if trusted and not (in_every_mode or judged.unchecked):
                return self._pass(reply)
            shown = shorten(description, most)
            self._hold(shown, [_NOT_A_COMMAND, *remarks], [rule] if rule and judged.suggested else [], reply)

        return await self._permit(decide)

    async def permit_command(
        self, command: str, *, networked: bool, exact: bool, remarks: list[str]
    ) -> Permit:
        """A `networked` one shares the agent's open network. No allow rule trusts one that is not `exact`."""
        services, root = self._ports.services, self._ledger.row.root
        if len(command.encode()) > services.limits.command_bytes:
            text = f"The command is over {services.limits.command_bytes} bytes. Write a script."
            return self.refuse("too_large", text)
        allow, deny = services.rulebook.patterns("allow", root), services.rulebook.patterns("deny", root)
        judge = partial(rules.judge, command, allow if exact else [], deny)
        judged = await services.offload(judge, abandon=True)
        rule = partial(rule_on, judged, confined=services.protection.confined, networked=networked)
        if (ruling := rule([])).action == "refuse":
            return self.refuse("denied", ruling.reasons[0])

        def decide(reply: Reply[Permit]) -> None:
            action, reasons = rule([self._ledger.row.mode])
            if action == "run":
                return self._pass(reply)
            self._hold(command, reasons + remarks + [_INEXACT] * (not exact), judged.suggested * exact, reply)

        return await self._permit(decide)

    async def review(self, changes: Changes) -> Report:
        review = await self._ports.ask(self._new_review)
        return await review.run(changes)

    async def run_command(self, command: str) -> Outcome:
        """Run a permitted command for the agent, as any other."""
        return await self._ports.ask(partial(self._run_command, command))

    async def peek(self) -> Captured:
        def ask(reply: Reply[Captured | None]) -> None:
            if self._run is None or self._run.finished:
                reply.send(self._run.finished.output if self._run and self._run.finished else None)
            else:
                self._ports.services.shell.post(Peek(self._run.key, reply))

        return await self._ports.ask(ask) or Captured()

    def stop_command(self) -> None:
        """What a command that has ended wrote stays up for review."""

        def stop() -> None:
            if self._run is None or self._run.finished is None:
                self._ledger.cancel(self._op, "the agent")

        self._ports.resume(stop)

    async def _permit(self, decide: Callable[[Reply[Permit]], None]) -> Permit:
        def ask(reply: Reply[Permit]) -> None:
            if self._called_off:
                self._end("cancelled", _WITHDRAWN, {})
            if self._op.ended or self._turn_is_cancelled or self._question:
                reply.send(Permit(allowed=False))
            else:
                decide(reply)

        permit = await self._ports.ask(ask)
        self.refused = not permit.allowed
        return permit

    @property
    def _turn_is_cancelled(self) -> bool:
        return self._ledger.ops[self._turn].cancel_requested

    def _start(self, id: str, tool: str, args: dict[str, Any]) -> None:
        self._op: Op = self._ledger.start(id, tool, shown_args(args), parent=self._turn)
        self._op.on_cancel = self._cancelled
        self._op.on_end = self._ended

    def _ended(self, outcome: Outcome) -> None:
        self._outcome, self.ended = outcome, True

    def _begin(self) -> None:
        op = self._op
        if op.state == "queued" and not op.ended:
            self._ledger.move(op, "running")
            if op.tool == "run_shell":
                self._ledger.emit(OpRunning(op=op.id))
        self._started()

    def _started(self) -> None:
        if self._accepted and not self._op.ended:
            self._accepted()
        self._accepted = None

    def _output(self, text: str) -> None:
        if not self._op.ended:
            self._ledger.emit(Output(op=self._op.id, stream="stdout", text=text))

    def _end(self, status: Status, text: str, details: dict[str, Any]) -> None:
        self._withdraw()
        op = self._op
        if op.ended:
            return
        if op.state == "queued" and status not in ("failed", "cancelled", "lost"):
            self._ledger.move(op, "running")
        if op.tool == "run_shell":
            text = "\n".join([text, *hints(text, self._ports.services.protection, has_credentials=True)])
        self._ledger.end(op, status, text, **{**details, "note": details.get("note") or self._note})

    def _cancelled(self) -> None:
        if self._question:
            self._take_question_back()
            if self._op.state == "running":
                self._ledger.end(self._op, "cancelled", "Cancelled while it waited for approval.")
        elif self._review:
            self._review.stop()
        elif self._op.state == "running":
            # The protocol can stop no less than the whole prompt.
            self._ledger.cancel(self._ledger.ops[self._turn], None)

    def _abandon(self) -> None:
        if self._run:
            self._ledger.cancel(self._op, None)
            return
        if self._review:
            self._review.stop()
        self._end("lost", "Stagedoor failed while this ran; see the log. It may have run in part.", {})

    def _withdraw(self) -> None:
        if self._question:
            self._take_question_back()
            self._ledger.end(self._op, "cancelled", _WITHDRAWN)

    def _take_question_back(self) -> None:
        question, self._question = self._question, None
        self._offers.approvals.withdraw(self._op)
        if question:
            self._ledger.send(question, Permit(allowed=False))

    def _pass(self, reply: Reply[Permit]) -> None:
        self._ledger.send(reply, Permit(allowed=True))  # once its start is in the journal

    def _hold(
        self, text: str, remarks: list[str], suggested: list[str], reply: Reply[Permit], **asked: Any
    ) -> None:
        approvals, op = self._offers.approvals, self._op
        if refusal := approvals.no_room(len(text)):
            self._ledger.refuse(op, refusal.code, refusal.text)
            return reply.send(Permit(allowed=False, news=refusal.text))
        id = self._ports.services.new_id()
        pending = approvals.command_pending(
            id, op, text, turn=self._turn, remarks=remarks, suggested=suggested
        )
        pending = structs.replace(pending, **asked)
        if op.state == "queued":  # else the agent said that it runs, before it asked
            self._ledger.move(op, "held")
        self._question = reply
        approvals.hold(Approval(pending, op, None, partial(self._decided, id, reply)))

    def _decided(self, id: str, reply: Reply[Permit], verdict: Verdict, answer: Reply[Answered]) -> None:
        ledger, op = self._ledger, self._op
        self._question, self._note = None, verdict.note
        news = f"The reviewer's note: {verdict.note}" if verdict.note else ""
        if verdict.action == "reject":
            news = f"The reviewer rejected it.\n{news}".strip()
            ledger.end(op, "rejected", news, note=verdict.note)
            ledger.send(answer, Answered(id=id, result="rejected"))
        else:
            if op.state == "held":
                ledger.move(op, "queued")
            self._accepted = partial(ledger.send, answer, Answered(id=id, result="started"))
            failed = partial(Answered, id=id, result="failed")
            op.waiters.append(Reply(lambda outcome: answer.send(failed(text=outcome.text)), answer.fail))
        allowed = verdict.action == "accept"
        ledger.send(
            reply, Permit(allowed=allowed, news=news, urgent=bool(verdict.note), answers=verdict.answers)
        )

    def _new_review(self, reply: Reply[Review]) -> None:
        self._withdraw()
        if self._op.ended:  # the agent went on regardless, and what it wrote still needs a verdict
            self.ended = self._called_off = False
            self._start(f"call-{self._ports.services.new_id()}", "changes", {})
        self._begin()
        self._review = Review(self._offers, self._op)
        if self._op.cancel_requested or self._turn_is_cancelled or self._called_off:
            self._review.stop()
        reply.send(self._review)

    def _run_command(self, command: str, reply: Reply[Outcome]) -> None:
        if self._outcome:
            return self._ledger.send(reply, self._outcome)
        op = self._op
        op.waiters.append(reply)
        if self._turn_is_cancelled:
            self._ledger.cancel(op, None)
            return
        tool = RunShell(command=command, timeout_seconds=self._ports.limits.command_max_seconds)
        mode = self._ledger.row.mode
        self._run = CommandRun(
            self._offers,
            op,
            tool,
            access_of(self._ports, sandboxed=mode == "sandboxed", approved=mode == "supervised"),
            note=self._note,
            on_start=lambda run: self._started(),
        )
