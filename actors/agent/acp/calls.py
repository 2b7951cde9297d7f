"""A turn's tool calls, as operations."""

from collections.abc import Callable
from typing import Any

import trio

from stagedoor.actors.agent.acp.call import EDITS, Call
from stagedoor.actors.agent.acp.connection import Breach
from stagedoor.actors.agent.acp.mcp_servers import McpTool
from stagedoor.actors.agent.acp.schema import CallUpdate
from stagedoor.actors.agent.host import AgentOp
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.limits import Limits

# A call's arguments come in pieces, and some agents say `in_progress` just before they ask for permission.
_SETTLE_SECONDS = 0.3
# The news that an edit has ended can be overtaken by the next request.
_EDIT_SECONDS = 0.5
_ARGUMENTS_SECONDS = 2


class Calls:
    def __init__(
        self,
        root: str,
        limits: Limits,
        timers: trio.Nursery,
        new_op: Callable[[str, dict[str, Any]], AgentOp],
        on_written: Callable[[], None],
        mcp_tool: Callable[[CallUpdate], McpTool | None],
    ) -> None:
        self.open: dict[str, Call] = {}
        self.written: list[Call] = []  # they have ended, and their changes are yet to be collected
        self.ran_command = False
        self.terminals: set[str] = set()  # ours, each of which is an operation of its own
        self._root = root
        self._limits = limits
        self._timers = timers
        self.new_op = new_op
        self._on_written = on_written
        self._mcp_tool = mcp_tool
        self._ended_ids: set[str] = set()
        self._settling: set[Call] = set()
        self._changed = trio.Event()

    @property
    def someone_writes(self) -> bool:
        """If so, a file in the view may be half written."""
        return any(call.kind in (*EDITS, "execute") for call in self._running())

    def is_open(self, call: Call) -> bool:
        return self.open.get(call.facts.tool_call_id) is call

    def editing(self, path: str) -> Call | None:
        edits = [call for call in self.open.values() if call.kind in EDITS and not call.asking]
        return next((call for call in edits if path in call.paths), None)

    async def edits_ended(self) -> None:
        with trio.move_on_after(_EDIT_SECONDS):
            while any(call.kind in EDITS for call in self._running()):
                await self._changed.wait()

    async def arguments_told(self, call: Call) -> None:
        """A request for permission can overtake the update that has them."""
        with trio.move_on_after(_ARGUMENTS_SECONDS):
            while not call.input:
                await self._changed.wait()

    def merge(self, update: CallUpdate) -> Call:
        id = update.tool_call_id
        if id not in self.open:
            if len(self.open) + len(self.written) >= self._limits.open_ops_per_chat:
                raise Breach(f"has over {self._limits.open_ops_per_chat} tool calls open")
            if len(self._ended_ids) >= self._limits.ops_per_chat:
                raise Breach(f"made over {self._limits.ops_per_chat} tool calls")
            self.open[id] = Call(id, self._root, self._mcp_tool)
        call = self.open[id]
        call.merge(update)
        return call

    def update(self, update: CallUpdate, *, first: bool) -> None:
        id = update.tool_call_id
        if id in self._ended_ids and id not in self.open and not first:
            return
        call = self.merge(update)
        self._changed.set()
        self._changed = trio.Event()
        if call.facts.status in ("completed", "failed"):
            self._finish(call)
        elif call.running:
            self._stream(call)
        elif call not in self._settling:
            self._settling.add(call)
            self._timers.start_soon(self._settle, call)

    def op_of(self, call: Call) -> AgentOp:
        if call.op is None:
            call.op = self.new_op(*call.as_tool())
        return call.op

    def begin(self, call: Call) -> None:
        call.running = True
        self.ran_command |= call.kind == "execute"
        self.op_of(call).begin()

    def conclude(self, call: Call, unfinished: tuple[Status, str] | None = None) -> None:
        call.conclude(self._limits.output_bytes, unfinished)

    def take_open(self) -> list[Call]:
        calls, self.open = list(self.open.values()), {}
        return calls

    def _running(self) -> list[Call]:
        return [call for call in self.open.values() if call.running and not call.asking]

    def _finish(self, call: Call) -> None:
        del self.open[call.facts.tool_call_id]
        self._ended_ids.add(call.facts.tool_call_id)
        if call.op is None and call.terminals & self.terminals:
            return
        op = self.op_of(call)
        if call.may_write and not call.asking and not op.refused:
            self.begin(call)
            self.written.append(call)
        else:
            self.conclude(call)
        if self.written:
            self._on_written()

    async def _settle(self, call: Call) -> None:
        await trio.sleep(_SETTLE_SECONDS)
        self._settling.discard(call)
        over = not self.is_open(call) or (call.op and call.op.refused)
        if over or call.asking or call.running or call.terminals & self.terminals:
            return
        if call.facts.status == "in_progress":
            self.begin(call)
            self._stream(call)
        elif call.input and (call.kind != "execute" or call.command):
            self.op_of(call)

    def _stream(self, call: Call) -> None:
        """An update repeats the output so far."""
        if call.op and call.kind == "execute" and (call.facts.status == "in_progress" or call.terminals):
            printed = call.printed()[: self._limits.output_event_bytes // 4]
            if len(printed) > call.streamed_chars:
                call.op.output(printed[call.streamed_chars :])
                call.streamed_chars = len(printed)
