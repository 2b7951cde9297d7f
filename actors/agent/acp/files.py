"""Answering `fs/*`, through the workspace actor."""

import os
import re
from contextlib import suppress
from typing import Any

from stagedoor.actors.agent.acp import schema
from stagedoor.actors.agent.acp.call import Call
from stagedoor.actors.agent.acp.calls import Calls
from stagedoor.actors.agent.acp.connection import CallError
from stagedoor.actors.agent.acp.session import Session
from stagedoor.actors.agent.acp.withdrawal import Withdrawal
from stagedoor.actors.agent.acp.writes import Writes
from stagedoor.actors.agent.host import Host
from stagedoor.actors.change import Change
from stagedoor.actors.draft.interface import Collected
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.reads import Known, objection
from stagedoor.protocol.tools import WriteFile

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class _OneChange:
    def __init__(self, change: Change) -> None:
        self._change = change

    async def collect(self) -> Collected:
        return Collected([self._change.path])

    async def change(self, path: str) -> Change | None:
        return self._change


class FileService:
    def __init__(self, session: Session, chat: Host, calls: Calls, writes: Writes) -> None:
        self._process = session.process
        self._view = session.process.view
        self._reads = session.reads
        self._chat = chat
        self._calls = calls
        self._writes = writes

    async def read(self, request: schema.ReadRequest) -> dict[str, Any]:
        try:
            async with self._writes.cleared():
                text = await self._text(self._relative(request.path))
        except Refusal as refusal:
            if refusal.code != "not_found" or not self._process.program.preset.reads_before_create:
                raise
            text = ""
        if request.line or request.limit is not None:
            start = max(request.line or 1, 1) - 1
            text = "".join(_LINE.findall(text)[start:][: request.limit])
        return {"content": text}

    async def write(self, request: schema.WriteRequest, withdrawal: Withdrawal) -> dict[str, Any]:
        """Held until it is decided, so that the agent gets a rejection as this call's error."""
        path = self._relative(request.path)
        call = self._calls.editing(path)
        if alone := call is None:
            call = Call("", self._process.root)
            call.merge(
                schema.CallUpdate(tool_call_id="", kind="edit", raw_input={"path": path, "content": ""})
            )
        assert call is not None
        async with self._writes.cleared():
            if self._writes.closed:
                raise CallError(schema.REQUEST_CANCELLED, "The turn was cancelled. Nothing was written.")
            self._calls.begin(call)
            withdrawal.of(self._calls.op_of(call))
            try:
                await self._stage(call, WriteFile(path=path, content=request.content))
            except Refusal as refusal:
                if alone:
                    self._calls.conclude(call, ("failed", refusal.text))
                raise
            if alone:
                self._calls.conclude(call)
        return {}

    def _relative(self, path: str) -> str:
        """The agent may know the workspace by the path of its copy."""
        return path.removeprefix(self._process.root.rstrip("/") + "/")

    async def _text(self, path: str) -> str:
        try:
            reading = await self._chat.look(lambda files: files.read_whole(path))
        except Refusal as refusal:
            if refusal.code == "not_found":
                self._reads[refusal.path or os.path.normpath(path)] = ""
            raise
        self._reads[reading.path or path] = reading.digest or ""
        return reading.text

    async def _stage(self, call: Call, tool: WriteFile) -> None:
        proposal = await self._chat.look(lambda files: files.propose(tool))
        path, found = proposal.change.path, proposal.before_digest or ""
        if proposal.change.before == proposal.change.after:
            return
        # It may have read the file with a tool of its own.
        known, limits = Known(self._reads.get(path, found)), self._chat.services.limits
        if refusal := objection(path, known, found, proposal.change, limits.line_chars):
            raise refusal
        if change := await self._chat.write_or_rebase(proposal.change):
            await self._offer(call, change)
        # What was proposed, not what landed: after a merge, the next write must read first.
        self._reads[path] = proposal.after_digest or ""

    async def _offer(self, call: Call, change: Change) -> None:
        path = change.path
        report = await self._calls.op_of(call).review(_OneChange(change))
        call.reports.append(report)
        landed = report.statuses == ["ok"]
        self._writes.note(report, told=not landed and self._process.program.preset.passes_errors_on)
        if self._view:
            # Some agents also write the file themselves. That is the change that was just decided.
            await self._writes.refresh()
            with suppress(Refusal):
                if await self._view.change(path):
                    await self._writes.refresh([path])
        if not landed:
            raise Refusal("not_applied", report.text)
