"""Answering `terminal/*`. Each terminal is an ordinary command: in a view of its own, and reviewed."""

import os
import shlex
import signal
from typing import Any

import trio

from stagedoor.actors.agent.acp import schema
from stagedoor.actors.agent.acp.call import script_of
from stagedoor.actors.agent.acp.calls import Calls
from stagedoor.actors.agent.acp.connection import CallError
from stagedoor.actors.agent.acp.permissions import Permissions
from stagedoor.actors.agent.acp.withdrawal import Withdrawal
from stagedoor.actors.agent.acp.writes import Writes
from stagedoor.actors.agent.host import AgentOp
from stagedoor.protocol.shapes import Outcome

_MAX_TERMINALS = 256
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}


class _Terminal:
    def __init__(self, op: AgentOp, max_bytes: int | None) -> None:
        self.op = op
        self.max_bytes = max_bytes
        self.outcome: Outcome | None = None
        self.ended = trio.Event()

    def exit_status(self) -> dict[str, Any]:
        outcome = self.outcome
        if outcome and outcome.exit_code is not None:
            return {"exitCode": outcome.exit_code, "signal": None}
        number = (outcome and outcome.signal) or signal.SIGTERM
        return {"exitCode": None, "signal": _SIGNAL_NAMES.get(number, str(number))}


class Terminals:
    def __init__(
        self, root: str, calls: Calls, writes: Writes, permissions: Permissions, nursery: trio.Nursery
    ) -> None:
        self._root = root
        self._calls = calls
        self._writes = writes
        self._permissions = permissions
        self._nursery = nursery
        self._terminals: dict[str, _Terminal] = {}

    async def create(self, request: schema.TerminalRequest, withdrawal: Withdrawal) -> dict[str, Any]:
        if len(self._terminals) >= _MAX_TERMINALS:
            raise CallError(schema.INTERNAL_ERROR, f"{_MAX_TERMINALS} terminals are open. Release some.")
        command = self._command(request)
        await self._writes.catch_up()
        if not self._writes.takes_requests:
            raise CallError(schema.REQUEST_CANCELLED, "The turn is over. Nothing was run.")
        op = withdrawal.of(self._calls.new_op("run_shell", {"command": command}))
        self._terminals[op.id] = terminal = _Terminal(op, request.output_byte_limit)
        self._calls.terminals.add(op.id)
        if not self._permissions.redeem(command):
            permit = await op.permit_command(command, networked=False, exact=True, remarks=[])
            if not permit.allowed:
                self._terminals.pop(op.id, None)
                raise CallError(schema.INTERNAL_ERROR, permit.news or "Cancelled. Nothing was run.")
        self._nursery.start_soon(self._run, terminal, command)
        return {"terminalId": op.id}

    async def output(self, request: schema.TerminalName) -> dict[str, Any]:
        terminal = self._find(request)
        captured = await terminal.op.peek()
        text, truncated = captured.stdout + captured.stderr, captured.truncated
        if terminal.outcome:
            text = terminal.outcome.text  # which also says what became of its changes
        data = text.encode()
        if terminal.max_bytes is not None and len(data) > terminal.max_bytes:
            text, truncated = data[len(data) - terminal.max_bytes :].decode(errors="ignore"), True
        status = {"exitStatus": terminal.exit_status()} if terminal.outcome else {}
        return {"output": text, "truncated": truncated, **status}

    async def wait_for_exit(self, request: schema.TerminalName) -> dict[str, Any]:
        terminal = self._find(request)
        await terminal.ended.wait()
        return terminal.exit_status()

    async def kill(self, request: schema.TerminalName) -> dict[str, Any]:
        self._find(request).op.stop_command()
        return {}

    async def release(self, request: schema.TerminalName) -> dict[str, Any]:
        await self.kill(request)
        self._terminals.pop(request.terminal_id, None)
        return {}

    def stop_all(self) -> None:
        for terminal in self._terminals.values():
            terminal.op.stop_command()

    def _find(self, request: schema.TerminalName) -> _Terminal:
        if request.terminal_id not in self._terminals:
            raise CallError(schema.NOT_FOUND, "There is no such terminal. Terminals end with their turn.")
        return self._terminals[request.terminal_id]

    def _command(self, request: schema.TerminalRequest) -> str:
        """One text, so that a person sees and the rules judge all that shapes the command."""
        command = script_of([request.command, *request.args]) if request.args else request.command
        steps = []
        folder = os.path.normpath(os.path.join(self._root, request.cwd or ""))
        if folder != self._root:
            inside = folder.removeprefix(self._root.rstrip("/") + "/")
            steps.append(f"cd {shlex.quote(os.path.join('.', inside))} || exit")
        if request.env:
            steps.append(shlex.join(["export", *(f"{each.name}={each.value}" for each in request.env)]))
        return "\n".join([*steps, command])

    async def _run(self, terminal: _Terminal, command: str) -> None:
        outcome = await terminal.op.run_command(command)
        await self._writes.refresh()
        terminal.outcome = outcome
        terminal.ended.set()
