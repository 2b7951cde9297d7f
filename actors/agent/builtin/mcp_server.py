"""One chat's connection to one MCP server. Importing this loads the SDK, which is slow."""

import math
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TextIO

import httpx2
import trio
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from stagedoor.actors.agent.models.transport import DIRECT_TO_LOOPBACK, network_error
from stagedoor.actors.agent.redact import Redactor
from stagedoor.actors.agent.settings import McpSettings
from stagedoor.protocol import VERSION
from stagedoor.protocol.limits import MIB
from stagedoor.protocol.text import clean, shorten

START_SECONDS = 120  # `npx` may have to download it first
MAX_PAGES = 100
MAX_EVENT_BYTES = 16 * MIB
MAX_PROBLEM_CHARS = 500


class McpFailure(Exception):
    """The text says why, and holds no key."""


class McpServer:
    """Connected by `refresh`, until it fails or `nursery` ends."""

    def __init__(
        self, name: str, settings: McpSettings, root: str, environ: Mapping[str, str], nursery: trio.Nursery
    ) -> None:
        self.name = name
        self.tools: list[types.Tool] = []
        self.problem: str | None = None  # why it has no tools
        self._settings = settings
        self._root = root
        self._nursery = nursery
        self._environ = environ
        self._redactor = Redactor(settings.secrets(environ))
        self._client: Client | None = None
        self._connection = trio.CancelScope()
        self._started: trio.Event | None = None  # of a start that is under way
        self._was_slow = False

    async def refresh(self) -> None:
        """Bring `tools` and `problem` up to date. A server that was too slow is not waited for again."""
        seconds = self._settings.wait_seconds
        with trio.move_on_after(0 if self._was_slow else seconds):
            if client := self._client:
                try:
                    self.tools = await _list_tools(client)
                    return
                except Exception:  # it has ended since the last turn
                    self._disconnect()
            await self._connect()
            return
        if self._client:
            self._disconnect()
        self._was_slow = True
        self.problem = self.problem or f"it has not answered in {seconds:g} s"

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Raises `McpFailure`, or `trio.TooSlowError`."""
        if self._client is None:
            await self.refresh()
        if self._client is None:
            raise McpFailure(self.problem)
        with trio.fail_after(self._settings.timeout_seconds):
            try:
                return await self._client.call_tool(tool, arguments)
            except Exception as error:
                if isinstance(error, ConnectionClosedError):
                    self._disconnect()
                raise McpFailure(self._explain(error)) from None

    def redact(self, text: str) -> str:
        return clean(self._redactor.whole(text))

    def _disconnect(self) -> None:
        self._client, self.tools = None, []
        self._connection.cancel()

    async def _connect(self) -> None:
        if self._started is None:
            self._started = trio.Event()
            self._connection = trio.CancelScope(relative_deadline=START_SECONDS)
            self._nursery.start_soon(self._stay_connected, self._connection, self._started)
        await self._started.wait()

    async def _stay_connected(self, connection: trio.CancelScope, started: trio.Event) -> None:
        problem: str | None = f"it did not start in {START_SECONDS} s"
        with tempfile.TemporaryFile("a+") as stderr:
            try:
                with connection:
                    async with self._open(stderr) as client:
                        self.tools = await _list_tools(client)
                        self._client, self.problem, self._started, self._was_slow = client, None, None, False
                        connection.deadline, problem = math.inf, None
                        started.set()
                        await trio.sleep_forever()
            except Exception as error:
                problem = f"{self._explain(error)} {self._last_line(stderr)}".strip()
        if self._connection is connection:  # else a new one has taken its place
            self._client, self.tools, self._started = None, [], None
            self.problem = problem or self.problem
        started.set()

    @asynccontextmanager
    async def _open(self, stderr: TextIO) -> AsyncIterator[Client]:
        settings, us = self._settings, types.Implementation(name="stagedoor", version=VERSION)
        if settings.url is None:
            program, *arguments = settings.command
            process = StdioServerParameters(
                command=os.path.expanduser(program),
                args=arguments,
                env=settings.variables(self._environ),
                cwd=self._root,
            )
            async with Client(stdio_client(process, stderr), client_info=us) as client:
                yield client
            return
        if problem := settings.key_problem(self._environ):
            raise McpFailure(problem)
        headers = settings.variables(self._environ)
        tls = await trio.to_thread.run_sync(httpx2.create_ssl_context)
        http = httpx2.AsyncClient(headers=headers, verify=tls, mounts=DIRECT_TO_LOOPBACK, timeout=None)
        transport = streamable_http_client(settings.url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES)
        async with http, Client(transport, client_info=us) as client:
            yield client

    def _explain(self, error: Exception) -> str:
        return shorten(self.redact(network_error(error).text), MAX_PROBLEM_CHARS)

    def _last_line(self, stderr: TextIO) -> str:
        size = os.fstat(stderr.fileno()).st_size
        end = os.pread(stderr.fileno(), MIB, max(0, size - MIB)).decode(errors="replace")
        line = self.redact(end.strip().rpartition("\n")[2])
        return line and f"({shorten(line, MAX_PROBLEM_CHARS)})"


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor, cache_mode="bypass")
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools
