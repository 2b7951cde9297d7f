"""A chat's events as the updates of a session."""

import os
from dataclasses import dataclass

from stagedoor.protocol import events
from stagedoor.protocol.shapes import Message, OpenOp, Outcome
from stagedoor.protocol.text import shorten, visible
from stagedoor.ui.acp import content
from stagedoor.ui.acp.editor import Json
from stagedoor.ui.wording import describe_call

OUTPUT_CHARS = 8000

_TOOL_KINDS = {
    "read_file": "read",
    "list_directory": "read",
    "outline_file": "read",
    "read_job": "read",
    "search": "search",
    "write_file": "edit",
    "edit_file": "edit",
    "undo": "edit",
    "delete_file": "delete",
    "run_shell": "execute",
    "job": "execute",
}
# An ACP agent's own calls have these names already.
_ACP_KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch")


@dataclass
class OpenCall:
    kind: str
    output: str = ""  # its end
    diff_shown: bool = False


def chunk(kind: str, text: str) -> Json:
    return {"sessionUpdate": f"{kind}_chunk", "content": {"type": "text", "text": text}}


def aside(markdown: str) -> Json:
    """A line of Stagedoor's, set off from the agent's words."""
    return chunk("agent_message", "\n\n> " + markdown.replace("\n", "\n> ") + "\n\n")


def call_update(id: str, **fields: object) -> Json:
    return {"sessionUpdate": "tool_call_update", "toolCallId": id, **fields}


class Updates:
    def __init__(self, root: str) -> None:
        self.calls: dict[str, OpenCall] = {}
        self.typed_here: set[str] = set()  # messages that the editor shows by itself
        self._root = root
        self._turns: set[str] = set()

    def join(self, ops: list[OpenOp]) -> list[Json]:
        """Show what began before the first event that was told."""
        unknown = [op for op in ops if op.op not in self.calls and op.op not in self._turns]
        started = [events.OpStarted(op=op.op, tool=op.tool, args=op.args) for op in unknown]
        return [update for event in started for update in self.tell(event)]

    def tell(self, event: events.Event) -> list[Json]:
        match event:
            case events.InputDelivered():
                return [update for message in event.messages for update in self._message(message)]
            case events.Output(stream="text"):
                return [chunk("agent_message", event.text)]
            case events.Output(stream="reasoning"):
                return [chunk("agent_thought", event.text)]
            case events.Output() if call := self.calls.get(event.op):
                call.output = (call.output + event.text)[-OUTPUT_CHARS:]
                return [call_update(event.op, content=[content.verbatim(call.output)])]
            case events.OpStarted(tool="turn"):
                self._turns.add(event.op)
            case events.OpStarted():
                return [self._started(event)]
            case events.OpRunning() if event.op in self.calls:
                return [call_update(event.op, status="in_progress")]
            case events.OpEnded() if call := self.calls.pop(event.op, None):
                return [self._ended(event.op, call, event.outcome)]
            case events.OpEnded():
                self._turns.discard(event.op)
            case events.Notice():
                void = " Any unfinished answer above is void." if event.kind == "retry" else ""
                return [aside(content.escaped(event.text + void))]
            case events.PlanChanged():
                steps = [
                    {"content": it.text, "status": it.status, "priority": "medium"} for it in event.entries
                ]
                return [{"sessionUpdate": "plan", "entries": steps}]
            case events.Usage() if event.context_tokens:
                used = event.input_tokens + event.output_tokens
                return [{"sessionUpdate": "usage_update", "used": used, "size": event.context_tokens}]
            case events.ChatChanged():
                return [
                    {"sessionUpdate": "session_info_update", "title": event.title},
                    {"sessionUpdate": "current_mode_update", "currentModeId": event.mode},
                ]
            case events.PortsChanged():
                return [aside(f"A job listens on port {it.port}: <{it.url}>") for it in event.ports]
            case events.Rewound():
                return [aside("The chat was rewound to before an earlier turn.")]
            case events.ChatDeleted():
                return [aside("The chat was deleted.")]
        return []

    def _message(self, message: Message) -> list[Json]:
        shown = []
        if message.id in self.typed_here:
            self.typed_here.remove(message.id)
        else:
            names = (f"[{file.name}]" for file in message.attachments)
            shown.append(chunk("user_message", " ".join([message.text, *names])))
        dropped = [file for file in message.attachments if file.dropped]
        return shown + [aside(content.escaped(f"{it.name} was not sent: {it.dropped}")) for it in dropped]

    def _started(self, event: events.OpStarted) -> Json:
        kind = event.tool if event.tool in _ACP_KINDS else _TOOL_KINDS.get(event.tool, "other")
        self.calls[event.op] = OpenCall(kind)
        path = event.args.get("path")
        return {
            "sessionUpdate": "tool_call",
            "toolCallId": event.op,
            "title": visible(describe_call(event.tool, event.args)),
            "kind": kind,
            "status": "pending" if event.tool == "run_shell" else "in_progress",
            "locations": [{"path": os.path.join(self._root, path)}] if isinstance(path, str) else [],
            "rawInput": event.args,
        }

    def _ended(self, op: str, call: OpenCall, outcome: Outcome) -> Json:
        fine = outcome.status == "ok" and not outcome.exit_code and not outcome.signal
        update = call_update(op, status="completed" if fine else "failed")
        if fine and call.diff_shown and not outcome.merged:
            return update
        shown = content.landed(os.path.join(self._root, outcome.path or ""), outcome.diff or "")
        if not shown or outcome.merged:
            status = "" if outcome.status == "ok" else f"{outcome.status.replace('_', ' ')}: "
            shown.append(content.verbatim(shorten(status + outcome.text, OUTPUT_CHARS)))
        return update | {"content": shown}
