"""Answering `session/request_permission`."""

import os
from functools import partial
from operator import methodcaller
from typing import Any

import msgspec

from stagedoor.actors.agent.acp.call import EDITS, Call
from stagedoor.actors.agent.acp.calls import Calls
from stagedoor.actors.agent.acp.forms import answers_for_qwen, asked_by_qwen
from stagedoor.actors.agent.acp.lenient import if_sound
from stagedoor.actors.agent.acp.questions import Questions
from stagedoor.actors.agent.acp.schema import PermissionRequest, QwenQuestion
from stagedoor.actors.agent.acp.session import Session
from stagedoor.actors.agent.acp.unheard import Unheard
from stagedoor.actors.agent.acp.withdrawal import Withdrawal
from stagedoor.actors.agent.acp.writes import Writes
from stagedoor.actors.agent.host import AgentOp, Host, Permit, mcp_rule
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.paths import is_under_git
from stagedoor.actors.workspace.refusals import secret
from stagedoor.protocol.text import shorten
from stagedoor.protocol.tools import ReadFile
from stagedoor.runtime.paths import is_under

_NAMED_CHARS = 200
_CANCELLED = {"outcome": {"outcome": "cancelled"}}
_NO_VIEW = "Views are off: if you accept, the agent writes to the real folder itself, with no undo."
_PLANNING = "The agent is in its plan mode, and asks to change a file all the same."
_MCP = "It may act outside this chat's files, and that cannot be undone here."
_OUTSIDE = "This is outside the workspace, where nothing is held for review or can be undone."


class Permissions:
    def __init__(
        self,
        session: Session,
        chat: Host,
        calls: Calls,
        writes: Writes,
        unheard: Unheard,
        questions: Questions,
    ) -> None:
        self._granted: list[Call] = []  # commands that may yet come back as terminals
        self._process = session.process
        self._session = session
        self._preset = session.process.program.preset
        self._chat = chat
        self._calls = calls
        self._writes = writes
        self._unheard = unheard
        self._questions = questions

    async def answer(self, request: PermissionRequest, withdrawal: Withdrawal) -> dict[str, Any]:
        writes, call = self._writes, self._calls.merge(request.tool_call)
        options = {option.kind: option.option_id for option in reversed(request.options)}
        known = len(writes.overruled)
        call.asking = True
        try:
            if call.mcp_tool and self._preset.mcp_permissions:
                await self._calls.arguments_told(call)
            await self._calls.edits_ended()
            await writes.catch_up()
            if not writes.takes_requests:
                return _CANCELLED
            op = withdrawal.of(self._calls.op_of(call))
            asked = if_sound((request.tool_call.meta or {}).get("qwenQuestions"), list[QwenQuestion])
            if asked and "allow_once" in options:
                question = asked_by_qwen(asked)
                permit = await self._questions.ask(op, question)
                if not permit.allowed:
                    return _chosen(options.get("reject_once") if writes.takes_requests else None)
                return _chosen(options["allow_once"]) | {
                    "answers": answers_for_qwen(question, permit.answers)
                }
            # A standing permission would let later calls go unasked.
            if "allow_once" in options:
                permit = await self._decide(call, op, set(writes.overruled[known:]))
            else:
                permit = op.refuse("agent_protocol", "The agent offers no way to allow this only once.")
            if permit.news:
                named = shorten(call.command or call.facts.title or call.kind, _NAMED_CHARS)
                subject = "your plan" if call.plan else f"`{named}`"
                self._unheard.add_news(f"About {subject}: {permit.news}", urgent=permit.urgent)
            if permit.allowed:
                async with writes.cleared():
                    await writes.refresh()
                await self._unheard.catch_up()
        finally:
            call.asking = False
        if not writes.takes_requests:
            return _CANCELLED
        if not permit.allowed:
            call.running = False
            return _chosen(None if withdrawal.happened else options.get("reject_once"))
        self._calls.begin(call)
        if call.kind == "execute":
            self._granted = [*filter(self._calls.is_open, self._granted), call]
        return _chosen(options["allow_once"])

    def redeem(self, command: str) -> bool:
        """Whether a call that is still open was allowed to run this. It counts once."""
        for call in filter(self._calls.is_open, self._granted):
            if call.permitted == command:
                self._granted.remove(call)
                return True
        return False

    async def _decide(self, call: Call, op: AgentOp, overruled: set[str]) -> Permit:
        kind, paths = call.kind, call.paths
        if mcp := call.mcp_tool:
            rule = mcp_rule(mcp.server, mcp.tool)
            description = f"{rule} {msgspec.json.encode(call.input).decode()}"
            return await op.permit_tool(description, [_MCP], in_every_mode=False, rule=rule)
        if plan := call.plan:
            return await op.permit_plan(plan)
        if kind == "execute":
            exact = call.command is not None or self._preset.title_is_command
            command = call.permitted = call.command or call.facts.title or ""
            await (enclosure := self._process.enclosure).before_command()
            networked = not enclosure.bounds.gated
            return await op.permit_command(
                command, networked=networked, exact=exact, remarks=self._place(call)
            )
        if kind in ("read", "search") and (refusal := await self._secret_among(call)):
            return op.refuse(refusal.code, refusal.text)
        if kind in EDITS and (stale := overruled.intersection(paths)):
            # It would bring back what a person has just turned down.
            text = f"Not run: it was worked out before the review of {min(stale)}. Read the file again."
            return op.refuse("stale_read", text, urgent=True)
        look = partial(_lead_outside, call.spelled_paths, self._process.root)
        outside = any(map(os.path.isabs, paths)) or await self._chat.services.offload(look, abandon=True)
        if outside and kind in ("read", "edit") and await self._is_scratch(call):
            return Permit(allowed=True)
        if kind in EDITS and self._session.options.is_planning:
            remarks = [_PLANNING, *[_OUTSIDE] * outside]
            return await op.permit_tool(_description(call), remarks, in_every_mode=True)
        if kind in EDITS and not outside and (self._process.view or self._preset.writes == "through_client"):
            return Permit(allowed=True)  # the write itself is held
        if kind == "think" or (kind in ("read", "search") and not outside):
            return Permit(allowed=True)
        remarks = [_OUTSIDE] if outside else [_NO_VIEW] if kind in EDITS else []
        protected = kind in EDITS and bool(call.secret or any(map(is_under_git, paths)))
        return await op.permit_tool(_description(call), remarks, in_every_mode=protected)

    async def _is_scratch(self, call: Call) -> bool:
        if (home := self._process.program.home) is None or "\0" in "".join(call.spelled_paths):
            return False
        look = partial(home.is_scratch, call.spelled_paths, self._session.id)
        return await self._chat.services.offload(look, abandon=True)

    async def _secret_among(self, call: Call) -> Refusal | None:
        if call.secret:
            return secret(call.secret)
        for path in call.paths:
            try:
                await self._chat.look(methodcaller("read", ReadFile(path=path, limit=1)))
            except Refusal as refusal:
                if refusal.code == "secret":
                    return refusal
        return None

    def _place(self, call: Call) -> list[str]:
        folder = next(filter(None, map(call.input.get, ("cwd", "workdir", "directory"))), None)
        return [f"In the folder {shorten(str(folder), _NAMED_CHARS)}."] * (
            folder not in (None, self._process.root)
        )


def _lead_outside(paths: list[str], root: str) -> bool:
    """Blocks. Agents follow symlinks, and most take `~` for the home folder."""
    try:
        real = (os.path.realpath(os.path.join(root, os.path.expanduser(path))) for path in paths)
        return not all(is_under(path, [root]) for path in real)
    except (OSError, ValueError):
        return True


def _chosen(option: str | None) -> dict[str, Any]:
    return _CANCELLED if option is None else {"outcome": {"outcome": "selected", "optionId": option}}


def _description(call: Call) -> str:
    lines = [call.facts.title or call.facts.name or call.kind]
    diffs = [each for each in call.facts.content or () if each.type == "diff"]
    for diff in diffs:
        lines.append(f"--- {diff.path}")
        lines += [f"-{line}" for line in (diff.old_text or "").splitlines()]
        lines += [f"+{line}" for line in (diff.new_text or "").splitlines()]
    if not diffs:
        lines += [msgspec.json.format(msgspec.json.encode(call.input)).decode()] if call.input else call.paths
    return "\n".join(lines)
