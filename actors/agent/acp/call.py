"""One of an agent's tool calls: its updates merged, and read as one of our tools."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import structs

from stagedoor.actors.agent.acp.lenient import if_sound
from stagedoor.actors.agent.acp.mcp_servers import McpTool
from stagedoor.actors.agent.acp.schema import CallUpdate, QwenQuestion
from stagedoor.actors.agent.host import AgentOp, Report
from stagedoor.actors.shell.output import Capture
from stagedoor.actors.workspace.secrets import is_secret_name
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.text import shorten

EDITS = frozenset({"edit", "delete", "move"})
_HARMLESS = frozenset({"read", "search", "think", "fetch", "switch_mode"})
_PATH_KEYS = ("file_path", "filePath", "filepath", "path", "absolute_path", "notebook_path", "dir_path")
_FENCED = re.compile(r"(`{3,})\w*\n(.*?)\n?\1\n?", re.DOTALL)
_EXIT_LINE = re.compile(r"Exit code (\d{1,3})\b\n?")
_SHELLS = frozenset({"sh", "bash", "zsh"})
_OUR_OPS = frozenset({"turn", "job", "undo", "question", "plan"})
_MOST_KEPT = 100
_NAME_CHARS = 100
_TERMINAL_CHARS = 1_000_000


def script_of(words: Sequence[str]) -> str:
    """The command as a person would type it, without the shell that wraps it."""
    wrapped = len(words) == 3 and os.path.basename(words[0]) in _SHELLS and words[1] in ("-c", "-lc")
    system = not os.path.dirname(words[0]) or os.path.dirname(words[0]) in ("/bin", "/usr/bin")
    return words[2] if wrapped and system else shlex.join(words)


class Call:
    def __init__(
        self, id: str, root: str, mcp_tool: Callable[[CallUpdate], McpTool | None] | None = None
    ) -> None:
        self.mcp_tool: McpTool | None = None  # of a server that the agent was given
        self._find_mcp_tool = mcp_tool
        self.facts = CallUpdate(tool_call_id=id)
        self.op: AgentOp | None = None
        self.running = False
        self.asking = False
        self.permitted: str | None = None  # the command as it was judged
        self.reports: list[Report] = []
        self.streamed_chars = 0
        self._root = root
        self._terminal_text = ""
        self._terminal_code: object = None

    def merge(self, update: CallUpdate) -> None:
        given = {name: value for name, value in structs.asdict(update).items() if value is not None}
        if isinstance(update.raw_input, dict):
            given["raw_input"] = self.input | update.raw_input
        if not update.locations:
            given.pop("locations", None)
        self.facts = structs.replace(self.facts, **given)
        self._merge_terminal(update.meta or {})
        if self._find_mcp_tool:
            self.mcp_tool = self.mcp_tool or self._find_mcp_tool(self.facts)

    def _merge_terminal(self, meta: dict[str, Any]) -> None:
        """An extension, by which Codex reports a command's output and its end."""
        piece, end = meta.get("terminal_output_delta", meta.get("terminal_output")), meta.get("terminal_exit")
        if isinstance(piece, dict) and isinstance(piece.get("data"), str):
            text = self._terminal_text + piece["data"]
            half = _TERMINAL_CHARS // 2
            self._terminal_text = text if len(text) <= _TERMINAL_CHARS else text[:half] + text[-half:]
        if isinstance(end, dict):
            self._terminal_code = end.get("exit_code")

    @property
    def kind(self) -> str:
        """Agents give an MCP tool any kind, by what its server says of it."""
        return "other" if self.mcp_tool else self.facts.kind or "other"

    @property
    def input(self) -> dict[str, Any]:
        return self.facts.raw_input if isinstance(self.facts.raw_input, dict) else {}

    @property
    def may_write(self) -> bool:
        return self.kind not in _HARMLESS

    @property
    def plan(self) -> str | None:
        """What it asks to carry out, if it ends a plan mode."""
        if self.kind != "switch_mode":
            return None
        plan = self.input.get("plan")
        return plan if isinstance(plan, str) and plan.strip() else self._said() or None

    @property
    def is_question(self) -> bool:
        asks = self.kind in ("other", "think") and isinstance(self.input.get("questions"), list)
        return asks and not self.mcp_tool

    @property
    def terminals(self) -> set[str]:
        return {each.terminal_id for each in self.facts.content or () if each.terminal_id}

    @property
    def command(self) -> str | None:
        command = self.input.get("command", self.input.get("cmd"))
        if isinstance(command, list) and command and all(isinstance(word, str) for word in command):
            return script_of(command)
        return command if isinstance(command, str) else None

    @property
    def spelled_paths(self) -> list[str]:
        named = [self.input.get(key) for key in _PATH_KEYS]
        named += [each.path for each in (*(self.facts.content or ()), *(self.facts.locations or ()))]
        return [path for path in named if path and isinstance(path, str)]

    @property
    def paths(self) -> list[str]:
        """Relative to the workspace, unless their spelling puts them outside."""
        paths = (os.path.normpath(os.path.join(self._root, path)) for path in self.spelled_paths)
        inside = self._root.rstrip("/") + "/"
        return list(dict.fromkeys("." if p == self._root else p.removeprefix(inside) for p in paths))

    @property
    def secret(self) -> str | None:
        return next((path for path in self.paths if is_secret_name(path)), None)

    def as_tool(self) -> tuple[str, dict[str, Any]]:
        facts, kind, paths = self.facts, self.kind, self.paths
        title = {"title": facts.title} if facts.title else {}
        where = {"path": paths[0]} if paths else title
        if mcp := self.mcp_tool:
            return shorten(f"mcp__{mcp.server}__{mcp.tool}", _NAME_CHARS), self.input
        if kind == "execute":
            return "run_shell", {"command": self.command or facts.title or ""}
        if self.is_question:
            asked = if_sound(self.input["questions"], list[QwenQuestion]) or []
            return "question", {"title": " ".join(each.question for each in asked)}
        if plan := self.plan:
            return "plan", {"plan": plan}
        if kind in EDITS and len(paths) > 1 and "file_path" not in self.input:
            return "changes", {"title": ", ".join(paths)}
        if kind == "edit":
            diffs = [each for each in facts.content or () if each.type == "diff"]
            whole = "content" in self.input or (diffs and not diffs[0].old_text)
            return "write_file" if whole else "edit_file", where
        if kind in ("read", "delete"):
            return f"{kind}_file", where
        if kind == "search" and isinstance(pattern := self.input.get("pattern"), str):
            return "search", {"pattern": pattern} | ({"path": paths[0]} if paths else {})
        # With a prefix if it would pass for an operation that has a meaning of its own.
        name = shorten(facts.name or ("tool" if kind == "other" else kind), _NAME_CHARS)
        return f"agent_{name}" if name in _OUR_OPS else name, title | self.input

    def printed(self) -> str:
        """What it has put out so far."""
        if self.kind in ("read", "search") and self.secret:
            return "[Not shown: the file holds credentials.]"
        if self._terminal_text:
            return self._terminal_text
        raw = self.facts.raw_output
        if isinstance(raw, dict) and self.kind == "execute":
            raw = raw.get("output")
            if isinstance(raw, str):
                return raw
        text = self._said()
        fenced = _FENCED.fullmatch(text)
        return fenced[2] if fenced else text or (raw if isinstance(raw, str) else "")

    def conclude(self, max_bytes: int, unfinished: tuple[Status, str] | None = None) -> None:
        """End its operation, by what the agent said and by what became of its changes."""
        if self.op is None:
            return
        reports, printed = self.reports, self.printed()
        statuses = [status for report in reports for status in report.statuses]
        applied = [id for report in reports for id in report.applied]
        status: Status = "failed" if self.facts.status == "failed" else "ok"
        details: dict[str, Any] = {}
        code = self._exit_code(printed) if self.kind == "execute" else None
        if code and (line := _EXIT_LINE.match(printed)):
            printed = printed[line.end() :]
        capture = Capture(max_bytes)
        capture.add("stdout", printed.encode())
        output = capture.captured(final=True)
        lines = [output.stdout.rstrip("\n")]
        if self.kind == "execute":
            details = {"stdout": output.stdout, "stderr": "", "truncated": output.truncated}
            if code is not None and not unfinished:
                status, details["exit_code"] = "ok", code
                lines.append(f"Exit code {code}.")
        elif statuses:
            lines = []  # the agent's own "written" is true only of its view
            status = "ok" if applied else next((each for each in statuses if each != "ok"), "ok")
        if not applied and any(report.withdrawn for report in reports):
            status = "cancelled"
        lines += [report.text for report in reports]
        if not unfinished and self.kind == "execute" and self.facts.status not in ("completed", "failed"):
            lines.append("The agent did not say how it ended. It may run on until the agent is stopped.")
        if unfinished and not (statuses and self.kind in EDITS):
            status = unfinished[0]
            lines.append(unfinished[1])
        self.op.end(
            status,
            "\n".join(filter(None, lines)) or ("Done." if status == "ok" else "The agent gave no reason."),
            code="agent_tool" if status == "failed" else None,
            path=self.paths[0] if self.kind in (*EDITS, "read") and len(self.paths) == 1 else None,
            note="\n".join(note for report in reports for note in report.notes) or None,
            changes=applied,
            remarks=[remark for report in reports for remark in report.remarks],
            kept=[path for report in reports for path in report.kept][:_MOST_KEPT],
            tally=next((report.tally for report in reports if report.tally), None),
            merged=any(report.merged for report in reports),
            **details,
        )

    def _said(self) -> str:
        return "\n".join(each.content.shown for each in self.facts.content or () if each.content)

    def _exit_code(self, printed: str) -> int | None:
        """The protocol has no field for it, so each agent puts it elsewhere."""
        raw = self.facts.raw_output if isinstance(self.facts.raw_output, dict) else {}
        inner = raw.get("metadata")
        codes = (raw.get("exitCode"), raw.get("exit_code"), isinstance(inner, dict) and inner.get("exit"))
        for code in (*codes, self._terminal_code):
            if type(code) is int and abs(code) < 2**31:
                return code
        line = _EXIT_LINE.match(printed)
        return int(line[1]) if line and self.facts.status == "failed" else None
