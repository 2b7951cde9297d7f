"""An agent's session: the handshake, and the calls that a turn makes."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio

from stagedoor.actors.agent.acp import schema
from stagedoor.actors.agent.acp.connection import Breach, CallError
from stagedoor.actors.agent.acp.lenient import if_sound
from stagedoor.actors.agent.acp.options import Options
from stagedoor.actors.agent.acp.process import AgentProcess
from stagedoor.actors.agent.host import Host
from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.protocol import VERSION

R = TypeVar("R")
Blocks = list[dict[str, Any]]
Notify = Callable[[str, str], None]

_KEPT_NOTICES = 20


class Session:
    def __init__(self, process: AgentProcess, chat: Host, on_mode_change: Callable[[], None]) -> None:
        self.process = process
        self.id = ""
        self.facts = schema.Initialized(protocol_version=schema.VERSION)
        self.options = Options(process.program, chat, self._set)
        self.loaded = False  # it remembers the earlier turns
        self.introduced = False  # a turn has used it
        self.spent = True  # the process must not serve another turn, or has yet to open the session
        self.ran_commands = False  # itself, so some may still run
        self.reads: dict[str, str] = {}  # the digest of each file as `fs/read_text_file` last gave it
        self.told: set[str] = set()
        self.refused_options: list[str] = []  # why what was asked for with the chat is not set
        self._program = process.program
        self._chat = chat
        self._on_mode_change = on_mode_change
        self._notify: Notify | None = None
        self._notices: deque[tuple[str, str]] = deque(maxlen=_KEPT_NOTICES)
        process.on_update = self._updated

    async def open(self, earlier: str | None) -> None:
        """Load the session `earlier` if the agent can, and else start a new one."""
        await self.in_time("start", lambda: self._shake_hands(earlier))
        self.spent = False

    async def in_time(self, verb: str, work: Callable[[], Awaitable[R]]) -> R:
        """Raises `TurnFailed`."""
        seconds = self._chat.services.limits.agent_start_seconds
        with trio.move_on_after(seconds):
            return await self._explained(verb, work)
        text = f"{self._program.name} did not {verb} in {seconds:g} s (limits.agent_start_seconds)."
        raise TurnFailed("agent_timeout", text + self.process.last_words())

    async def is_usable(self) -> bool:
        if self.spent or self.process.failure:
            return False
        if self._program.preset.outlives_its_session and (mode := self.options.mode):
            try:  # the protocol has no ping
                await self.in_time("answer", lambda: self._set("session/set_mode", {"modeId": mode.value}))
            except TurnFailed:
                return False
        return True

    def notice(self, kind: str, text: str) -> None:
        """For people. Between turns it waits for the next."""
        if self._notify:
            self._notify(kind, text)
        elif (kind, text) not in self._notices:
            self._notices.append((kind, text))

    def send_notices_to(self, notify: Notify | None) -> None:
        self._notify = notify
        while notify and self._notices:
            notify(*self._notices.popleft())

    async def prompt(self, blocks: Blocks) -> schema.Stopped:
        try:
            return await self._explained(
                "answer", lambda: self._call("session/prompt", schema.Stopped, prompt=blocks)
            )
        except TurnFailed:
            self.spent = True  # no error says whether the session has survived it
            raise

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

    async def _set(self, method: str, params: dict[str, Any]) -> schema.SessionState:
        return await self._call(method, schema.SessionState, **params)

    def _updated(self, update: Any) -> None:
        kind = update.get("sessionUpdate") if isinstance(update, dict) else None
        if kind == "notice" and (advice := if_sound(update, schema.Advice)):
            self.notice("agent", ": ".join(filter(None, (advice.title, advice.description))))
        elif self.options.updated(kind, update):
            self._on_mode_change()

    async def _shake_hands(self, earlier: str | None) -> None:
        program, connection = self._program, self.process.connection
        files = program.preset.writes != "itself"
        hello = {
            "protocolVersion": schema.VERSION,
            "clientInfo": {"name": "stagedoor", "version": VERSION},
            "clientCapabilities": {
                "fs": {"readTextFile": files, "writeTextFile": files},
                "terminal": True,
                "elicitation": {"form": {}, "url": {}},
                "session": {"notices": {}},
            },
        }
        self.facts = await connection.call("initialize", hello, schema.Initialized)
        version = self.facts.protocol_version
        if version < schema.VERSION or (version > schema.VERSION and not program.assume_version_1):
            advice = " (if it speaks both, set `assume_version_1` in its [agents] table)" * (version > 1)
            raise Breach(f"speaks version {version} of ACP, and Stagedoor version {schema.VERSION}{advice}")
        try:
            state = await self._enter(earlier)
        except CallError as error:
            key, method = program.preset.key_login or ("", "")
            if error.number != schema.AUTH_REQUIRED or not program.env.get(key):
                raise
            await connection.call("authenticate", {"methodId": method}, schema.Shape)
            state = await self._enter(earlier)
        await self.options.begin(state)
        self.refused_options = await self.options.restore(*await self._chat.options())

    async def _enter(self, earlier: str | None) -> schema.SessionState:
        connection = self.process.connection
        params: dict[str, Any] = {"cwd": self.process.root, "mcpServers": self._mcp_servers()}
        if meta := self._program.preset.session_meta:
            params["_meta"] = meta
        if earlier and self.facts.agent_capabilities.load_session:
            try:
                params_of_load = {**params, "sessionId": earlier}
                state = await connection.call("session/load", params_of_load, schema.SessionState)
                self.id, self.loaded = earlier, True
                return state
            except CallError as error:
                if error.number == schema.AUTH_REQUIRED:
                    raise
        new = await connection.call("session/new", params, schema.NewSession)
        self.id = new.session_id
        return new

    def _mcp_servers(self) -> list[dict[str, Any]]:
        name, takes_urls = self._program.name, self.facts.agent_capabilities.mcp_capabilities.http
        described = []
        for server in self._program.mcp:
            if server.problem or (server.url and not takes_urls):
                problem = server.problem or "it takes none by URL"
                self.notice("mcp", f"{name} does not get the MCP server {server.name}: {problem}.")
            else:
                described.append(server.described())
        return described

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
