"""An agent's session: the handshake, and the calls that a turn makes."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio

from stagedoor.actors.agent.acp import schema
from stagedoor.actors.agent.acp.connection import Breach, CallError
from stagedoor.actors.agent.acp.process import AgentProcess
from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.protocol import VERSION

R = TypeVar("R")
Blocks = list[dict[str, Any]]


class Session:
    def __init__(self, process: AgentProcess) -> None:
        self.process = process
        self.id = ""
        self.facts = schema.Initialized(protocol_version=schema.VERSION)
        self.loaded = False  # it remembers the earlier turns
        self.spent = False  # the process must not serve another turn
        self.ran_commands = False  # itself, so some may still run
        self.reads: dict[str, str] = {}  # the digest of each file as `fs/read_text_file` last gave it
        self._program = process.program

    async def open(self, earlier: str | None, timeout_seconds: float) -> None:
        """Load the session `earlier` if the agent can, and else start a new one."""
        with trio.move_on_after(timeout_seconds):
            return await self._explained("start", lambda: self._shake_hands(earlier))
        text = f"{self._program.name} did not start in {timeout_seconds:g} s (limits.agent_start_seconds)."
        raise TurnFailed("agent_timeout", text + self.process.last_words())

    async def prompt(self, blocks: Blocks) -> schema.Stopped:
        return await self._explained(
            "answer", lambda: self._call("session/prompt", schema.Stopped, prompt=blocks)
        )

    async def steer(self, blocks: Blocks) -> bool:
        """Whether the running prompt took it in."""
        meta = {"steering": {"idleBehavior": "promptRequired"}}
        try:
            steered = await self._call("_session/steering", schema.Steered, prompt=blocks, _meta=meta)
        except (CallError, Breach, TurnFailed):
            return False
        if steered.outcome == "startedNewTurn":  # of which nobody would learn the end
            self.cancel()
        return steered.outcome == "injected"

    def cancel(self) -> None:
        self.process.connection.notify("session/cancel", {"sessionId": self.id})

    async def _call(self, method: str, kind: type[R], **params: Any) -> R:
        return await self.process.connection.call(method, {"sessionId": self.id, **params}, kind)

    async def _shake_hands(self, earlier: str | None) -> None:
        program, connection = self._program, self.process.connection
        files = program.preset.writes != "itself"
        hello = {
            "protocolVersion": schema.VERSION,
            "clientInfo": {"name": "stagedoor", "version": VERSION},
            "clientCapabilities": {"fs": {"readTextFile": files, "writeTextFile": files}, "terminal": True},
        }
        self.facts = await connection.call("initialize", hello, schema.Initialized)
        # Some name a later version and speak this one.
        if self.facts.protocol_version < schema.VERSION:
            raise Breach(f"speaks version {self.facts.protocol_version} of ACP, not {schema.VERSION}")
        try:
            await self._enter(earlier)
        except CallError as error:
            key, method = program.preset.key_login or ("", "")
            if error.number != schema.AUTH_REQUIRED or not program.env.get(key):
                raise
            await connection.call("authenticate", {"methodId": method}, schema.Shape)
            await self._enter(earlier)
        if program.mode:
            try:
                await self._call("session/set_mode", schema.Shape, modeId=program.mode)
            except CallError as error:
                text = f"It refuses the mode {program.mode!r}, in which it asks first ({error.text})."
                raise CallError(error.number, f"{text} Set `mode` in its [agents] table.") from None

    async def _enter(self, earlier: str | None) -> None:
        connection = self.process.connection
        params: dict[str, Any] = {"cwd": self.process.root, "mcpServers": []}
        if meta := self._program.preset.session_meta:
            params["_meta"] = meta
        if earlier and self.facts.agent_capabilities.load_session:
            try:
                await connection.call("session/load", {**params, "sessionId": earlier}, schema.Shape)
                self.id, self.loaded = earlier, True
                return
            except CallError as error:
                if error.number == schema.AUTH_REQUIRED:
                    raise
        self.id = (await connection.call("session/new", params, schema.NewSession)).session_id

    async def _explained(self, verb: str, work: Callable[[], Awaitable[R]]) -> R:
        name = self._program.name
        try:
            return await work()
        except Breach as breach:
            self.spent = True
            raise TurnFailed("agent_protocol", f"{name} {breach}, and was stopped.") from None
        except CallError as error:
            if error.number != schema.AUTH_REQUIRED:
                raise TurnFailed("agent_error", f"{name} could not {verb}: {error.text}") from None
            self.spent = True  # so that the next message finds the new login
            text = f"{name} needs a login ({error.text}). {self._how_to_log_in()}"
            raise TurnFailed("agent_login", text) from None

    def _how_to_log_in(self) -> str:
        offered = "; ".join(each.description or each.name for each in self.facts.auth_methods)
        advice = "Log in with the agent's own program, or name its key in `pass_env`."
        return self._program.preset.login or advice + (f" It offers: {offered}" if offered else "")
