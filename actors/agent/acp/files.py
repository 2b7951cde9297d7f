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
from stagedoor.actors.agent.acp.writes import Writes
from stagedoor.actors.agent.host import Host
from stagedoor.actors.change import Change
from stagedoor.actors.draft.interface import Collected
from stagedoor.actors.workspace import refusals
from stagedoor.actors.workspace.changes import Reading, Refusal
from stagedoor.actors.workspace.secrets import is_secret
from stagedoor.actors.workspace.text.encoding import digest, sniff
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

    async def write(self, request: schema.WriteRequest) -> dict[str, Any]:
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
            reading: Reading | Refusal = await self._chat.look(lambda files: files.read_whole(path))
        except Refusal as refusal:
            if refusal.code != "not_found":
                raise
            reading = refusal
        real = reading.path or os.path.normpath(path)
        if self._view and (data := await self._view.own_version(real)) is not None:
            if is_secret(real, data):
                raise refusals.secret(real)
            if (encoding := sniff(data)) is None:
                raise refusals.binary(real)
            self._reads.pop(real, None)
            return encoding.show(data)
        if isinstance(reading, Refusal):
            self._reads[real] = ""
            raise reading
        self._reads[real] = reading.digest or ""
        return reading.text

    async def _stage(self, call: Call, tool: WriteFile) -> None:
        change = (await self._chat.look(lambda files: files.propose(tool))).change
        path = change.path
        found = digest(change.before.data) if change.before else ""
        if change.before == change.after:
            return
        if self._reads.get(path, found) != found:
            raise Refusal("stale_read", f"{path} has changed since you read it. Read it again.")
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
        # What was proposed, not what landed: after a merge, the next write must read first.
        self._reads[path] = digest(change.after.data) if change.after else ""
