"""The rules of commands: which are refused, held or run unasked."""

import math
from collections.abc import Callable
from functools import partial

from stagedoor.actors.chat.ports import not_served
from stagedoor.actors.chat.review.approvals import Approval, Verdict
from stagedoor.actors.chat.review.offers import Offers
from stagedoor.actors.chat.step import Op
from stagedoor.actors.chat.tools.command_run import CommandRun
from stagedoor.actors.chat.tools.jobs import Jobs
from stagedoor.actors.chat.tools.network import access_of
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.shell.rules import judge as rules
from stagedoor.actors.shell.rules.ruling import rule_on
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.commands.review import Answered
from stagedoor.protocol.shapes import Mode
from stagedoor.protocol.text import shorten
from stagedoor.protocol.tools import RunShell
from stagedoor.runtime.reply import Reply


class Commands:
    __slots__ = ("_jobs", "_judging", "_ledger", "_offers", "_ports", "_tell_agent")

    def __init__(self, offers: Offers, jobs: Jobs, tell_agent: Callable[[str], None]) -> None:
        self._offers = offers
        self._ledger = offers.ledger
        self._ports = offers.ports
        self._tell_agent = tell_agent
        self._judging: list[tuple[Op, RunShell, Mode]] = []  # one at a time, so that they are held in order
        self._jobs = jobs

    def run_for_person(self, op: Op, command: str, *, in_draft: bool) -> None:
        """A `$` command: unasked, and until they stop it."""
        tool, where = RunShell(command=command), " in your draft" * in_draft
        op.on_end = lambda outcome: self._tell_agent(
            f"The user ran `{shorten(command, 2000)}`{where}:\n{outcome.text}"
        )
        if self._admit(op, tool):
            endless = RunShell(command=command, timeout_seconds=math.inf)
            CommandRun(
                self._offers,
                op,
                endless,
                Access(network=True) if in_draft else None,
                note=None,
                on_start=lambda run: None,
            )

    def run_for_agent(self, op: Op, tool: RunShell) -> None:
        if self._admit(op, tool):
            self._judging.append((op, tool, self._ledger.row.mode))
            if len(self._judging) == 1:
                self._judge()

    def _admit(self, op: Op, tool: RunShell) -> bool:
        if refusal := self._objection(tool):
            self._ledger.refuse(op, refusal.code, refusal.text)
        return refusal is None

    def _objection(self, tool: RunShell) -> Refusal | None:
        limits, root = self._ports.limits, self._ledger.row.root
        if not tool.command.strip():
            return Refusal("empty_command", "The command is empty.")
        if "\0" in tool.command:
            return Refusal("bad_command", "The command holds a NUL character, which no shell can take.")
        if len(tool.command.encode()) > limits.command_bytes:
            return Refusal("too_large", f"The command is over {limits.command_bytes} bytes. Write a script.")
        if (tool.timeout_seconds or 0) > limits.command_max_seconds:
            return Refusal("too_large", f"timeout_seconds may be at most {limits.command_max_seconds:g}.")
        if root not in self._ports.services.workspaces:
            return not_served(root)
        if tool.background and self._jobs.full():
            return Refusal("too_many_jobs", f"This chat already has {limits.jobs_per_chat} jobs. Stop one.")
        return None

    def _judge(self) -> None:
        command, services, root = self._judging[0][1].command, self._ports.services, self._ledger.row.root
        allow, deny = services.rulebook.patterns("allow", root), services.rulebook.patterns("deny", root)

        async def judge() -> None:
            verdict = await services.offload(partial(rules.judge, command, allow, deny), abandon=True)
            exact = partial(rules.allows_word_for_word, command, allow)
            approved = verdict.decision == "allow" and await services.offload(exact, abandon=True)
            self._ports.resume(partial(self._judged, verdict, approved))

        self._ports.spawn(judge)

    def _judged(self, verdict: rules.Verdict, approved: bool) -> None:
        op, tool, mode_when_asked = self._judging.pop(0)
        if self._judging:
            self._judge()
        if op.ended:
            return
        modes = {mode_when_asked, self._ledger.row.mode}
        access = partial(access_of, self._ports, sandboxed="sandboxed" in modes)
        action, reasons = rule_on(verdict, modes, confined=self._ports.services.protection.confined)
        if action == "refuse":
            self._ledger.refuse(op, "denied", reasons[0])
        elif action == "run":
            self._start(op, tool, access(approved=approved), None, None)
        else:
            remarks = reasons + ["Runs on in the background."] * tool.background
            decide = partial(self._start, op, tool, access(approved=True))
            self._hold(op, tool.command, decide, remarks=remarks, suggested_rules=verdict.suggested)

    def _hold(
        self,
        op: Op,
        command: str,
        accepted: Callable[[str | None, Callable[[], None]], None],
        *,
        remarks: list[str],
        suggested_rules: list[str],
    ) -> None:
        """Hold a queued operation. `accepted` gets the note, and a function to call once it has started."""
        approvals, ledger = self._offers.approvals, self._ledger
        if refusal := approvals.no_room(len(command)):
            return ledger.refuse(op, refusal.code, refusal.text)
        id = self._ports.services.new_id()

        def decide(verdict: Verdict, answer: Reply[Answered]) -> None:
            if verdict.action == "reject":
                note = f"\nThe reviewer's note: {verdict.note}" if verdict.note else ""
                ledger.end(op, "rejected", f"The reviewer rejected the command.{note}", note=verdict.note)
                return ledger.send(answer, Answered(id=id, result="rejected"))
            ledger.move(op, "queued")
            op.on_cancel = None
            op.waiters.append(
                Reply(
                    lambda outcome: answer.send(Answered(id=id, result="failed", text=outcome.text)),
                    answer.fail,
                )
            )
            accepted(verdict.note, partial(ledger.send, answer, Answered(id=id, result="started")))

        pending = approvals.command_pending(
            id, op, command, turn=op.parent, remarks=remarks, suggested=suggested_rules
        )
        ledger.move(op, "held")
        op.on_cancel = partial(approvals.withdraw, op)
        approvals.hold(Approval(pending, op, None, decide))

    def _start(
        self, op: Op, tool: RunShell, access: Access, note: str | None, started: Callable[[], None] | None
    ) -> None:
        def on_start(run: CommandRun) -> None:
            if started:
                started()
            if tool.background:
                self._jobs.add(run)

        if self._admit(op, tool):  # again: jobs may have started while it was held
            if tool.background:
                self._jobs.expect(op)
            CommandRun(self._offers, op, tool, access, note=note, on_start=on_start)
