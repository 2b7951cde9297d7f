"""What is true of the chat now, and the live rows that show it."""

import time

from stagedoor.protocol import events
from stagedoor.protocol.commands.chats import Snapshot
from stagedoor.protocol.shapes import Controls, OpenOp
from stagedoor.ui.cli.chat import options
from stagedoor.ui.cli.chat.slash import Commands, Slash
from stagedoor.ui.cli.printing import Line, duration, fit, plain
from stagedoor.ui.cli.protection import protection_label
from stagedoor.ui.wording import (
    counted,
    decisions,
    describe_draft,
    describe_group,
    has_work,
    kind_of,
    shared_group,
    subject,
)

QUEUE_ROWS = 5
SUBJECT_CHARS = 60


class ChatState:
    def __init__(self, snapshot: Snapshot) -> None:
        self.reset(snapshot)

    def reset(self, snapshot: Snapshot) -> None:
        self.info = snapshot.info
        self.protection = snapshot.protection
        self.path_guard = snapshot.path_guard
        self.pending = {pending.id: pending for pending in snapshot.pending}
        self.ops = {op.op: op for op in snapshot.ops}
        self.queue = snapshot.queue
        self.paused = snapshot.queue_paused
        self.controls = snapshot.controls or Controls()
        self.usage: events.Usage | None = None
        self._busy_since = time.time()

    def apply(self, event: events.Event) -> None:
        match event:
            case events.OpStarted():
                if not self.working:
                    self._busy_since = time.time()
                self.ops[event.op] = OpenOp(
                    op=event.op, tool=event.tool, state="queued", seq=event.seq, parent=event.parent
                )
            case events.CancelRequested() if event.op in self.ops:
                self.ops[event.op].cancel_requested = True
            case events.OpEnded():
                self.ops.pop(event.op, None)
            case events.PendingAdded():
                self.pending[event.pending.id] = event.pending
            case events.PendingResolved():
                self.pending.pop(event.id, None)
            case events.QueueChanged():
                self.queue, self.paused = event.queue, event.paused
            case events.ChatChanged():
                self.info.title, self.info.mode = event.title, event.mode
            case events.Usage():
                self.usage = event
                self.info.tokens += event.spent_tokens or event.input_tokens + event.output_tokens
            case events.OptionsChanged():
                self.controls.options = event.options
            case events.CommandsChanged():
                self.controls.commands = event.commands
            case events.DraftChanged() if self.info.draft is not None:
                self.info.draft = event.draft

    @property
    def agent_commands(self) -> Commands:
        own = {it.name: Slash(it.hint, it.description) for it in self.controls.commands}
        return {name: Slash("[VALUE]", f"the same as /set {name}") for name in self.shortcuts} | own

    @property
    def shortcuts(self) -> list[str]:
        """Options that are set like a command, where the agent has no command of that name."""
        own = {command.name for command in self.controls.commands}
        return [it.category for it in self.controls.options if it.category in {"model", "effort"} - own]

    @property
    def working(self) -> bool:
        return bool(self.foreground())

    def foreground(self) -> list[OpenOp]:
        """What Esc cancels. A turn takes its calls with it, and background jobs go on."""
        return [op for op in self.ops.values() if op.tool != "job" and op.parent not in self.ops]

    def queue_rows(self, columns: int) -> list[Line]:
        rows = [
            plain(fit(f"{number}. {message.route}: {' '.join(message.text.split())}", columns - 1), "dim")
            for number, message in enumerate(self.queue[:QUEUE_ROWS], 1)
        ]
        if len(self.queue) > QUEUE_ROWS:
            rows.append(plain(f"… and {len(self.queue) - QUEUE_ROWS} more: /queue", "dim"))
        if self.queue and self.paused:
            rows.append(plain("The queue is paused: /resume, /edit N, /drop N", "yellow"))
        return rows

    def offer_rows(self) -> list[Line]:
        """Names the approval that `/accept` would answer."""
        if not (waiting := decisions(self.pending.values())):
            return []
        first = waiting[0]
        more = f", then {len(waiting) - 1} more" if len(waiting) > 1 else ""
        if group := shared_group(first):
            more += f" · {fit(describe_group(group), SUBJECT_CHARS)}"
        what = f"? {kind_of(first)} {fit(subject(first), SUBJECT_CHARS)}"
        keys = "  Ctrl-O answers · /reject" if first.question else "  Ctrl-O reviews · /accept · /reject"
        return [[("bold yellow", what), ("yellow", more), ("dim", keys)]]

    def activity(self) -> tuple[str, str]:
        """A style, and what the chat is doing."""
        if any(op.cancel_requested for op in self.ops.values()):
            return "yellow", "Cancelling…"
        if self.pending:
            return "yellow", "Waiting for you · Esc cancels"
        if self.working:
            return "cyan", f"Working {duration(time.time() - self._busy_since)} · Esc cancels"
        if has_work(self.info.draft):
            return (
                "bold green",
                f"Ready for review: {describe_draft(self.info.draft)} · Ctrl-O reviews · /diff",
            )
        return "dim", "Ready"

    def footer(self) -> Line:
        parts = [
            ("dim", self.info.agent or "no agent"),
            *(("dim", options.chosen(it)) for it in self.controls.options if it.category == "model"),
            *(("cyan", "planning") for it in self.controls.options if it.value == "plan"),
            (
                "yellow" if self.info.mode == "auto" else "dim",
                self.info.mode + " draft" * bool(self.info.draft),
            ),
            ("dim" if self.protection.confined else "yellow", protection_label(self.protection)),
        ]
        if not self.path_guard:
            parts.append(("bold red", "path guard off"))
        if jobs := sum(op.tool == "job" for op in self.ops.values()):
            parts.append(("dim", counted(jobs, "job")))
        if usage := self.usage:
            window = f" of {usage.context_tokens:,}" if usage.context_tokens else ""
            parts.append(("dim", f"{usage.input_tokens + usage.output_tokens:,}{window} tokens"))
        if self.info.tokens:
            parts.append(("dim", f"{self.info.tokens:,} in all"))
        parts.append(("dim", "/help"))
        return [span for part in parts for span in (("dim", " · "), part)][1:]
