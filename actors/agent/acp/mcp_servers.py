"""The config's MCP servers, as an agent is told of them. The agent connects to them itself."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from stagedoor.actors.agent.acp.presets import Preset, find_program
from stagedoor.actors.agent.acp.schema import CallUpdate
from stagedoor.actors.agent.settings import McpSettings


class McpTool(Struct, frozen=True):
    server: str
    tool: str


class PassedServer(Struct, frozen=True, kw_only=True):
    name: str
    url: str | None = None
    argv: list[str] = []
    variables: dict[str, str] = {}  # its environment, or the headers for a `url`
    keys: list[str] = []  # the values among them that are secret
    problem: str | None = None  # why it cannot be passed on

    def described(self) -> dict[str, Any]:
        pairs = [{"name": name, "value": value} for name, value in self.variables.items()]
        if self.url:
            return {"type": "http", "name": self.name, "url": self.url, "headers": pairs}
        return {"name": self.name, "command": self.argv[0], "args": self.argv[1:], "env": pairs}


def passed_server(name: str, settings: McpSettings, environ: Mapping[str, str]) -> PassedServer:
    """Blocks."""
    if problem := settings.key_problem(environ):
        return PassedServer(name=name, problem=problem)
    argv = []
    if settings.url is None:
        if (program := find_program(settings.command[0], {**environ, **settings.env})) is None:
            return PassedServer(name=name, problem=f"there is no program {settings.command[0]!r}")
        argv = [program, *settings.command[1:]]
    variables, keys = settings.variables(environ), settings.secrets(environ)
    return PassedServer(name=name, url=settings.url, argv=argv, variables=variables, keys=keys)


def find_tool(servers: Sequence[PassedServer], preset: Preset, call: CallUpdate) -> McpTool | None:
    """The protocol does not say that a call is of an MCP tool, so each agent has its own way."""
    meta, given = call.meta or {}, call.raw_input
    name = call.name or meta.get("toolName")
    if meta.get("is_mcp_tool_call") and isinstance(given, dict):
        name = f"mcp__{given.get('server')}__{given.get('tool')}"
    elif preset.mcp_permissions and call.kind in (None, "other"):
        name = call.title
    # The longest first, since one server's name may begin another's.
    for server in sorted(servers, key=lambda each: -len(each.name)):
        prefix = f"{_spelled(server)}_" if preset.mcp_permissions else f"mcp__{_spelled(server)}__"
        if isinstance(name, str) and name.startswith(prefix):
            return McpTool(server.name, name.removeprefix(prefix))
    return None


def asking_env(servers: Sequence[PassedServer], preset: Preset) -> dict[str, str]:
    """The preset's environment, so that an agent that would not ask before these servers' tools does."""
    if not (variable := preset.mcp_permissions):
        return preset.env
    asks = {f"{_spelled(server)}_*": "ask" for server in servers}
    return preset.env | {variable: json.dumps(json.loads(preset.env[variable]) | asks)}


def _spelled(server: PassedServer) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", server.name)
