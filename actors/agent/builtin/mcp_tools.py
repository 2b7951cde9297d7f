"""The tools of the config's MCP servers, for one chat. They act outside its draft, so a call is held."""

import base64
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import trio
from mcp import types

from stagedoor.actors.agent.builtin.mcp_server import McpFailure, McpServer
from stagedoor.actors.agent.host import AgentOp, mcp_rule
from stagedoor.actors.agent.interface import Surroundings
from stagedoor.actors.agent.models.dialect import ToolSpec, accepted_name
from stagedoor.actors.agent.settings import McpSettings
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Attachment, Outcome
from stagedoor.protocol.text import shorten

MAX_TOOLS = 100  # chat completions take 128, with ours
MAX_DESCRIPTION_CHARS = 4000
MAX_SCHEMA_BYTES = 64_000
MAX_MEDIA = 10  # of one result


class McpTools:
    def __init__(
        self,
        settings: Mapping[str, McpSettings],
        environ: Mapping[str, str],
        surroundings: Surroundings,
        nursery: trio.Nursery,
        limits: Limits,
    ) -> None:
        self.specs: tuple[ToolSpec, ...] = ()
        self._servers = [
            McpServer(name, each, surroundings.root, environ, nursery) for name, each in settings.items()
        ]
        self._attach = surroundings.attach
        self._limits = limits
        self._tools: dict[str, tuple[McpServer, str]] = {}
        self._problems: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    async def refresh(self) -> list[str]:
        """Bring `specs` up to date, and return what has newly gone wrong, for people."""
        async with trio.open_nursery() as nursery:
            for server in self._servers:
                nursery.start_soon(server.refresh)
        specs: list[ToolSpec] = []
        problems, self._tools = [], {}
        for server in self._servers:
            if server.problem:
                problems.append(f"The model has no tools of the MCP server {server.name}: {server.problem}")
            for position, tool in enumerate(server.tools):
                if len(specs) == MAX_TOOLS:
                    text = (
                        f"{len(server.tools) - position} tools of the MCP server {server.name} are left out"
                    )
                    problems.append(f"{text}, since all servers together may have {MAX_TOOLS}.")
                    break
                spec = self._describe(server, tool)
                if len(spec.schema) > MAX_SCHEMA_BYTES:
                    problems.append(f"{spec.name} is left out: its schema is over {MAX_SCHEMA_BYTES} bytes.")
                    continue
                specs.append(spec)
                self._tools[spec.name] = server, tool.name
        known, self._problems, self.specs = self._problems, problems, tuple(specs)
        return [problem for problem in problems if problem not in known]

    async def run(self, op: AgentOp, name: str, arguments: dict[str, Any]) -> Outcome:
        """What `op` is to end with. If it was not permitted, it has ended."""
        server, tool = self._tools[name]
        rule = mcp_rule(server.name, tool)
        description = f"{rule} {json.dumps(arguments, ensure_ascii=False)}"
        remark = "It acts outside this chat's files, and cannot be undone here."
        permit = await op.permit_tool(description, [remark], in_every_mode=False, rule=rule)
        if not permit.allowed or op.ended:
            text = permit.news or "Cancelled before it started. Nothing was changed."
            return Outcome(op=op.id, status="failed", text=text)
        op.begin()
        try:
            outcome = await self._outcome(op.id, server, tool, await server.call(tool, arguments))
        except trio.TooSlowError:
            text = f"The MCP server {server.name} did not answer in time. It may still act."
            outcome = Outcome(op=op.id, status="timed_out", text=text, code="timed_out")
        except McpFailure as failure:
            text = f"The MCP server {server.name} failed: {failure}"
            outcome = Outcome(op=op.id, status="failed", text=text, code="mcp_error")
        outcome.text = f"{outcome.text}\n{permit.news}".strip()
        return outcome

    def _describe(self, server: McpServer, tool: types.Tool) -> ToolSpec:
        name = accepted_name(whole := f"mcp__{server.name}__{tool.name}")
        if name != whole or name in self._tools:
            digest = hashlib.sha256(json.dumps([server.name, tool.name]).encode()).hexdigest()
            name = f"{name[:55]}_{digest[:8]}"
        schema = json.dumps({"properties": {}, **tool.input_schema, "type": "object"}, ensure_ascii=False)
        description = shorten(server.redact(tool.description or ""), MAX_DESCRIPTION_CHARS)
        return ToolSpec(name, description, msgspec.Raw(server.redact(schema)))

    async def _outcome(self, op: str, server: McpServer, tool: str, result: types.CallToolResult) -> Outcome:
        texts: list[str] = []
        media: list[Attachment] = []
        for block in result.content:
            part = block.resource if isinstance(block, types.EmbeddedResource) else block
            if isinstance(part, types.TextContent | types.TextResourceContents):
                texts.append(part.text)
            elif isinstance(part, types.ResourceLink):
                texts.append(f"[{part.name}]({part.uri})")
            else:
                encoded = part.blob if isinstance(part, types.BlobResourceContents) else part.data
                attached = None
                if len(media) < MAX_MEDIA:
                    with suppress(ValueError):
                        attached = await self._attach(tool, base64.b64decode(encoded))
                if attached and not attached.dropped:
                    media.append(attached)
                texts.append(f"[{part.mime_type} {'follows' if attached in media else 'is left out'}.]")
        if not texts and result.structured_content is not None:
            texts.append(json.dumps(result.structured_content, ensure_ascii=False))
        data, most = server.redact("\n".join(texts)).encode(), self._limits.read_bytes
        text = data[:most].decode(errors="ignore") or "(nothing)"
        if len(data) > most:
            text += f"\n[Cut at {most} of {len(data)} bytes.]"
        status: Status = "failed" if result.is_error else "ok"
        return Outcome(op=op, status=status, text=text, attachments=media)
