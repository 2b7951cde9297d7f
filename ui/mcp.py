"""Stagedoor's tools as an MCP server, so that any MCP-capable agent stages its work here."""

import itertools
import uuid
from contextlib import suppress
from typing import Any

import trio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from msgspec import structs

from stagedoor.protocol import tools
from stagedoor.protocol.commands.chats import ChatCreate
from stagedoor.protocol.commands.operations import OpCancel, ToolCall
from stagedoor.protocol.shapes import Outcome
from stagedoor.protocol.text import shorten
from stagedoor.ui.client import Client, ClientError, RpcError
from stagedoor.ui.tasks import open_nursery

FIRST_PROGRESS_SECONDS = 0.5
PROGRESS_SECONDS = 5
CANCEL_SECONDS = 10

INSTRUCTIONS = (
    "Make every file change and run every command through these tools. A person reviews each one, so a "
    "call may take minutes. The result says what really landed: the person may keep only a part, amend "
    "it, or reject it with a note. Read a file before you write, edit or delete it."
)
DRAFT_INSTRUCTIONS = (
    "Make every file change and run every command through these tools. Your changes gather in a draft, "
    "which only these tools see, and a person reviews the result later. So finish the task and test it. A "
    "command may wait minutes for approval. Read a file before you write, edit or delete it."
)

_READ_ONLY = (
    tools.ReadFile,
    tools.ListDirectory,
    tools.OutlineFile,
    tools.Search,
    tools.ListJobs,
    tools.ReadJob,
)
_HELD = {
    tools.WriteFile.name: "Waiting for a person to review the change",
    tools.EditFile.name: "Waiting for a person to review the change",
    tools.DeleteFile.name: "Waiting for a person to review the deletion",
    tools.RunShell.name: "Waiting for a person's approval, or for the command to end",
}


async def serve_stdio(
    client: Client, *, workspace: str | None, title: str | None, draft: bool = False
) -> None:
    """Serve until stdin closes. Calls that are still open then are cancelled."""
    async with open_nursery() as nursery, stdio_server() as (reading, writing):
        bridge = _Bridge(client, nursery, ChatCreate(workspace=workspace, title=title, draft=draft))
        server: Server[Any] = Server(
            "stagedoor",
            version=client.server.version,
            instructions=DRAFT_INSTRUCTIONS if draft else INSTRUCTIONS,
            on_list_tools=_list_tools,
            on_call_tool=bridge.call_tool,
        )
        await server.run(reading, writing, server.create_initialization_options())


async def _list_tools(_context: ServerRequestContext[Any], _params: object) -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=name,
                description=tools.tool_description(tool),
                input_schema=tools.tool_schema(tool),
                annotations=types.ToolAnnotations(read_only_hint=tool in _READ_ONLY),
            )
            for name, tool in tools.TOOLS.items()
        ]
    )


class _Bridge:
    """One MCP session is one chat. It is made at the first call, so an agent that makes none leaves none."""

    def __init__(self, client: Client, nursery: trio.Nursery, create: ChatCreate) -> None:
        self._client = client
        self._nursery = nursery
        self._create = create
        self._chat: str | None = None
        self._creating = trio.Lock()

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in tools.TOOLS:
            return _result(
                f"There is no tool {params.name!r}. There are: {', '.join(tools.TOOLS)}.", ok=False
            )
        try:
            async with open_nursery() as nursery:
                waits = not self._create.draft or params.name == tools.RunShell.name
                reason = _HELD.get(params.name) if waits else None
                nursery.start_soon(self._report_progress, context, reason or "Working")
                outcome = await self._call(await self._ensure_chat(context), params)
                nursery.cancel_scope.cancel()
        except RpcError as error:
            if error.code != "unknown_chat":
                return _result(f"{error.code}: {error.message}", ok=False)
            self._chat = None
            return _result("A person deleted this chat. The next call starts a new one.", ok=False)
        except ClientError as error:
            return _result(f"Stagedoor: {error}", ok=False)
        if outcome.status == "ok":
            return _result(outcome.text, ok=True)
        return _result(f"{outcome.code or outcome.status}: {outcome.text}", ok=False)

    async def _ensure_chat(self, context: ServerRequestContext[Any]) -> str:
        async with self._creating:
            if self._chat is None:
                peer = context.session.client_params
                title = self._create.title or f"{peer.client_info.name if peer else 'An agent'} over MCP"
                title = shorten(title, self._client.server.limits.title_chars)
                self._chat = (await self._client.call(structs.replace(self._create, title=title))).chat
            return self._chat

    async def _call(self, chat: str, params: types.CallToolRequestParams) -> Outcome:
        op = f"mcp-{uuid.uuid4().hex[:16]}"
        try:
            return await self._client.call(
                ToolCall(chat=chat, op=op, tool=params.name, args=params.arguments or {})
            )
        except trio.Cancelled:
            self._nursery.start_soon(self._cancel, chat, op)
            raise

    async def _cancel(self, chat: str, op: str) -> None:
        """It may fail: the call was never sent, or the connection is gone, which cancels it too."""
        with trio.move_on_after(CANCEL_SECONDS), suppress(RpcError, ClientError):
            await self._client.call(OpCancel(chat=chat, op=op))

    async def _report_progress(self, context: ServerRequestContext[Any], reason: str) -> None:
        """Tells the agent's user why nothing moves, and keeps its client from timing out."""
        await trio.sleep(FIRST_PROGRESS_SECONDS)
        for tick in itertools.count(1):
            message = reason if self._client.connected else "Waiting for the Stagedoor server to come back"
            await context.session.report_progress(tick, message=message)
            await trio.sleep(PROGRESS_SECONDS)


def _result(text: str, *, ok: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=not ok)
