"""A chat's events as lines for a person. `log`, `run` and `chat` all tell the story this way."""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from stagedoor.protocol import events
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.shapes import Message, OpenOp, Outcome, Pending
from stagedoor.protocol.text import shorten
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.printing import Line, block, plain, wrap
from stagedoor.ui.cli.prose import Prose
from stagedoor.ui.wording import (
    CALL_CHARS,
    DECISIONS,
    counted,
    describe_call,
    describe_group,
    describe_tally,
    subject,
)

UNFINISHED_LINE_CHARS = 8000
PREVIEW_LINES = 60
FAILURE_LINES = 8
TAIL_LINES = 20
LISTED_FILES = 8  # a larger group is told as one

STATUS_STYLES: dict[Status, str] = {
    "ok": "green",
    "rejected": "yellow",
    "cancelled": "yellow",
    "conflict": "red",
    "failed": "red",
    "timed_out": "red",
    "lost": "red",
}
VOID = "  The unfinished answer above is void."
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[mK]")
_PLAN_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


def settled_turn(event: events.Event) -> str | None:
    """The turn that this event shows to be past a model request, whose text no retry can void any more."""
    if isinstance(event, events.OpStarted):
        return event.parent
    return event.op if isinstance(event, events.InputDelivered | events.OpEnded) else None


@dataclass
class _Call:
    tool: str
    label: str
    reviewed: bool = False
    streamed: bool = False
    as_one: bool = False
    stream_ends: dict[str, str] = field(default_factory=dict)
    accepted: dict[str, str] = field(default_factory=dict)  # the paths of changes yet to land, by id


class Transcript:
    def __init__(self, columns: Callable[[], int | None], more_hint: str = "stagedoor show") -> None:
        self._columns = columns
        self._more_hint = more_hint
        self._calls: dict[str, _Call] = {}
        self._waiting: dict[str, Pending] = {}
        self._unfinished: dict[tuple[str, str], str] = {}  # by op and stream
        self._prose = Prose()
        self._speaker: str | None = None

    def know(self, ops: Iterable[OpenOp], waiting: Iterable[Pending]) -> None:
        """Learn of what began before the first event that will be told."""
        self._calls |= {op.op: _Call(op.tool, describe_call(op.tool, op.args)) for op in ops}
        self._waiting |= {pending.id: pending for pending in waiting}

    def tell(self, event: events.Event) -> list[Line]:
        """The lines that this event completes."""
        if isinstance(event, events.Output):
            return self._part("answer" if event.stream == "text" else "work") + self._output(event)
        lines = self._lines(event)
        if turn := self._calls.get(settled_turn(event) or ""):
            turn.streamed = False
        ended = event.op if isinstance(event, events.OpEnded) else None
        before = self.finish(ended) if lines or ended else []
        if isinstance(event, events.Notice) and event.kind == "retry":
            self._prose = Prose()  # the void text may have left a code block open
        if isinstance(event, events.InputDelivered):
            self._speaker = None  # a message brings its own empty lines
        elif lines:
            before += self._part("work")
        return before + lines

    def unfinished(self) -> list[Line]:
        """Streamed text that still lacks its line end."""
        return [
            line
            for (_, stream), text in self._unfinished.items()
            for line in self._styled(stream, text, Prose())
        ]

    def finish(self, op: str | None = None) -> list[Line]:
        keys = [key for key in self._unfinished if op in (None, key[0])]
        return [line for key in keys for line in self._styled(key[1], self._unfinished.pop(key), self._prose)]

    def offer(self, pending: Pending) -> list[Line]:
        self._waiting[pending.id] = pending
        if call := self._calls.get(pending.op):
            call.reviewed = True
        if pending.group and pending.group.command and pending.group.files > LISTED_FILES:
            call = self._calls.setdefault(pending.op, _Call("", pending.op))  # it may be a child chat's
            told, call.as_one = call.as_one, True
            return [] if told else [[], [("bold yellow", "? "), ("bold", describe_group(pending.group))]]
        if pending.moved_to:  # shown with its other half
            return []
        (first, *head), hunks = diffs.headline(pending), map(diffs.hunk_lines, diffs.shown_hunks(pending))
        body = list(itertools.islice(itertools.chain.from_iterable(hunks), PREVIEW_LINES + 1))
        if pending.truncated or len(body) > PREVIEW_LINES:
            body[PREVIEW_LINES:] = [plain(f"… there is more: {self._more_hint} {pending.id}", "yellow")]
        return [[], [("bold yellow", "? "), *first], *head, *([("", "  "), *line] for line in body)]

    def _part(self, speaker: str) -> list[Line]:
        """An empty line between the agent's answer and its work."""
        last, self._speaker = self._speaker, speaker
        return [] if last in (None, speaker) else [*self.finish(), []]

    def _lines(self, event: events.Event) -> list[Line]:
        match event:
            case events.InputDelivered():
                return [line for message in event.messages for line in self._message(message)]
            case events.OpStarted():
                call = self._calls[event.op] = _Call(event.tool, describe_call(event.tool, event.args))
                return [] if event.tool == "turn" else [[("cyan", "• "), ("", call.label)]]
            case events.PendingAdded():
                return self.offer(event.pending)
            case events.PendingResolved():
                return self._resolved(event)
            case events.CancelRequested(op=op) if op in self._calls and self._calls[op].tool == "turn":
                return [plain(f"  cancel asked for{_by(event.by)}", "dim")]
            case events.OpEnded():
                return self._ended(self._calls.pop(event.op, _Call("", event.op)), event.outcome)
            case events.ChangeApplied():
                if applier := self._calls.get(event.op):
                    applier.accepted.pop(event.id, None)
                    if applier.as_one:
                        return []
                name = f"{event.moved_from} → {event.path}" if event.moved_from else event.path
                return [] if event.moved_to else [[("green", "  ✓ applied "), ("", name)]]
            case events.ChangeUndone():
                return [[("green", "  ↶ undone "), ("", event.path)]]
            case events.Notice():
                return self._notice(event)
            case events.PlanChanged():
                return [
                    plain(f"  {_PLAN_MARKS[entry.status]} {entry.text}", "dim") for entry in event.entries
                ]
            case events.ChildStarted():
                return [plain(f"  in chat {event.child}", "dim")]
            case events.ChatChanged() if event.by:
                return [plain(f"  now {event.mode}, titled “{event.title}”{_by(event.by)}", "dim")]
            case events.PortsChanged():
                return [[("dim", f"  port {it.port} is at "), ("cyan", it.url)] for it in event.ports]
            case events.Rewound():
                what = " and ".join(["the draft"] * event.files + ["the conversation"] * event.conversation)
                return [[], plain(f"↶ rewound {what} to before an earlier turn{_by(event.by)}", "yellow")]
            case events.ChatDeleted():
                return [plain("The chat was deleted.", "red")]
        return []

    def _output(self, event: events.Output) -> list[Line]:
        if call := self._calls.get(event.op):
            call.streamed = True
            call.stream_ends[event.stream] = event.text[-CALL_CHARS:]
        key = event.op, event.stream
        *rows, rest = (self._unfinished.pop(key, "") + event.text).split("\n")
        piped_answer = event.stream == "text" and self._columns() is None
        if len(rest) > UNFINISHED_LINE_CHARS and not piped_answer:
            rows.append(rest)
        elif rest:
            self._unfinished[key] = rest
        return [line for row in rows for line in self._styled(event.stream, row, self._prose)]

    def _styled(self, stream: str, text: str, prose: Prose) -> list[Line]:
        text = text.removesuffix("\r")
        if stream == "text":
            return prose.lines(text, self._columns())
        if stream == "reasoning":
            return self._wrapped(plain(f"  {text}", "dim"))
        return [_output_line(stream, text)]

    def _wrapped(self, line: Line) -> list[Line]:
        return wrap(line, self._columns(), "  ")

    def _message(self, message: Message) -> list[Line]:
        self._prose = Prose()
        lines = [
            [],
            *(row for line in block(message.text, "bold", first="› ") for row in self._wrapped(line)),
        ]
        for file in message.attachments:
            fate, style = (f"not sent: {file.dropped}", "yellow") if file.dropped else (file.kind, "dim")
            lines.append(plain(f"  + {file.name} ({fate})", style))
        return [*lines, []]

    def _notice(self, event: events.Notice) -> list[Line]:
        lines = block(event.text, "yellow", first="! ")
        if event.kind == "retry" and (turn := self._calls.get(event.op)) and turn.streamed:
            turn.streamed = False
            lines.append(plain(VOID, "yellow"))
        return lines

    def _resolved(self, event: events.PendingResolved) -> list[Line]:
        pending = self._waiting.pop(event.id, None)
        accepted = event.resolution in ("accepted", "merged")
        if accepted and pending and pending.path and (call := self._calls.get(pending.op)):
            call.accepted[pending.id] = pending.path
        if pending and (pending.moved_to or (pending.op in self._calls and self._calls[pending.op].as_one)):
            return []
        what = shorten(subject(pending) if pending else event.id, CALL_CHARS)
        kept = f", keeping hunk {', '.join(map(str, event.hunks))}" if event.hunks else ""
        style = "green" if accepted else "yellow"
        lines = [[(style, f"  {event.resolution} "), ("", what), ("dim", kept + _by(event.by))]]
        return lines + (block(event.note, "dim", first="    note: ") if event.note else [])

    def _ended(self, call: _Call, outcome: Outcome) -> list[Line]:
        if outcome.status == "rejected" and call.reviewed:
            return []
        lines = _unseen_output(call, outcome)
        if outcome.path is None:  # else the outcome is that of its one change
            lines += [[("red", "  ✗ did not land: "), ("", path)] for path in call.accepted.values()]
        if (tally := outcome.tally) and tally.files > 1:
            lines.append(
                plain(f"  {describe_tally(tally)}", "green" if tally.applied == tally.files else "yellow")
            )
        if outcome.kept:
            kept = ", ".join("its commits and stashes" if path == ".git" else path for path in outcome.kept)
            lines += block(f"kept in the draft, and not in your folder: {kept}", "dim", first="  ")
        lines += [line for remark in outcome.remarks for line in block(remark, "yellow", first="  ! ")]
        if outcome.status != "ok":
            status = outcome.status.replace("_", " ")
            what = "the turn" if call.tool == "turn" else call.label
            lines.append([(STATUS_STYLES[outcome.status], f"  ✗ {status}: "), ("", what)])
            if outcome.status not in ("cancelled", "timed_out") and outcome.text:
                lines += _cut(block(outcome.text, "dim", first="    "), FAILURE_LINES)
            return lines
        if outcome.exit_code or outcome.signal:
            how = f"exit {outcome.exit_code}" if outcome.exit_code else f"signal {outcome.signal}"
            lines.append([("red", f"  ✗ {how}: "), ("", call.label)])
        if outcome.changes and outcome.path and call.tool not in DECISIONS:
            lines.append([("green", "  ✓ applied "), ("", outcome.path)])
            if outcome.diff and not call.reviewed:
                lines += _cut(diffs.unified_lines(outcome.diff), PREVIEW_LINES)
        if call.tool == "question":
            lines += block(outcome.text, "dim", first="    ")
        if outcome.job:
            lines.append(plain(f"  goes on as job {outcome.job}", "dim"))
        return lines


def _unseen_output(call: _Call, outcome: Outcome) -> list[Line]:
    """The end of a command's output, where the live stream stopped short of it."""
    lines = []
    for stream, text in (("stdout", outcome.stdout), ("stderr", outcome.stderr)):
        seen = call.stream_ends.get(stream)
        if text and (seen is None or (outcome.truncated and not text.endswith(seen))):
            lines += tail_lines(stream, text)
    return tail_lines("its output", outcome.latest) if lines and outcome.latest else lines


def tail_lines(stream: str, text: str) -> list[Line]:
    rows = text.removesuffix("\n").split("\n") if text else []
    shown = [f"… the end of {stream}:"] * (len(rows) > TAIL_LINES) + rows[-TAIL_LINES:]
    return [_output_line(stream, row[-UNFINISHED_LINE_CHARS:]) for row in shown]


def _output_line(stream: str, text: str) -> Line:
    """Without colour codes, and with only the last state of a progress line."""
    shown = _COLOUR_CODES.sub("", text).rstrip("\r").rpartition("\r")[2]
    return [("red" if stream == "stderr" else "dim", "  │ "), ("", shown)]


def _by(who: str | None) -> str:
    return f" (by {who})" if who else ""


def _cut(lines: list[Line], most: int) -> list[Line]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], plain(f"    … and {counted(len(lines) - most, 'more line')}", "dim")]
