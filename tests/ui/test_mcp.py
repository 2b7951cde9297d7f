"""The bridge as a process, driven by the SDK's own client."""

import json
import os
from contextlib import asynccontextmanager
from subprocess import DEVNULL, PIPE, Popen

import pytest
import trio
from mcp import Client, StdioServerParameters

from stagedoor.protocol.tools import TOOLS
from tests.support.server import STAGEDOOR
from tests.support.wire import eventually
from tests.ui.helpers import BOTH, FIRST, OLD, complaint


@asynccontextmanager
async def bridge(server, mode="auto", options=()):
    command = StdioServerParameters(
        command=STAGEDOOR, args=["mcp", "--state", str(server.state), *options], env=dict(os.environ)
    )
    async with server.connect() as wire, Client(command, mode=mode) as agent:
        await wire.call("inbox.watch")
        yield wire, agent


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_write_waits_with_progress_and_a_cancel_withdraws_it(server, root, mode):
    (root / "notes.txt").write_text(OLD)
    progress, results = [], []

    async def note_progress(done, total, message):
        progress.append(message)

    async with bridge(server, mode) as (wire, agent):

        async def write(path):
            arguments = {"path": path, "content": BOTH}
            results.append(await agent.call_tool("write_file", arguments, progress_callback=note_progress))

        assert [tool.name for tool in (await agent.list_tools()).tools] == list(TOOLS)
        assert (await wire.call("chat.list"))["chats"] == []
        assert "line 20" in (await agent.call_tool("read_file", {"path": "notes.txt"})).content[0].text
        async with trio.open_nursery() as nursery:
            nursery.start_soon(write, "notes.txt")
            pending = (await wire.event("pending_added"))["pending"]
            assert "review" in (await eventually(lambda: progress))[0]
            assert (root / "notes.txt").read_text() == OLD
            await wire.call(
                "pending.resolve",
                chat=pending["chat"],
                id=pending["id"],
                action="accept",
                hunks=[0],
                note="half",
            )
        assert not results[0].is_error and "half" in results[0].content[0].text
        assert (root / "notes.txt").read_text() == FIRST

        async with trio.open_nursery() as nursery:
            nursery.start_soon(write, "other.txt")
            await wire.until(lambda: len(wire.seen("pending_added")) == 2)
            nursery.cancel_scope.cancel()
        await wire.event("pending_resolved", resolution="withdrawn")
        assert not (await agent.call_tool("list_directory", {})).is_error
        assert not (root / "other.txt").exists()


async def test_refusals_are_results_and_the_bridge_outlives_its_chat_and_its_server(server, root):
    async with bridge(server) as (wire, agent):

        async def refusal(tool, **arguments):
            result = await agent.call_tool(tool, arguments)
            assert result.is_error
            return result.content[0].text

        assert (await refusal("read_file", path="missing")).startswith("not_found")
        assert "path" in await refusal("read_file", file="a")
        assert "no tool" in await refusal("pending.resolve")
        (chat,) = (await wire.call("chat.list"))["chats"]
        assert chat["mode"] == "supervised" and chat["title"].endswith("over MCP")
        await wire.call("chat.delete", chat=chat["chat"])
        assert "deleted this chat" in await refusal("list_directory")
        assert not (await agent.call_tool("list_directory", {})).is_error
        server.kill()
        server.start()
        assert not (await agent.call_tool("list_directory", {})).is_error


async def test_an_agent_that_goes_away_leaves_nothing_waiting(server):
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "raw", "version": "1"},
    }
    write = {"name": "write_file", "arguments": {"path": "a", "content": "a"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": write},
    ]
    async with server.connect() as wire:
        await wire.call("inbox.watch")
        with Popen(
            [STAGEDOOR, "mcp", "--state", server.state], stdin=PIPE, stdout=DEVNULL, text=True
        ) as process:
            try:
                process.stdin.writelines(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)
                process.stdin.flush()
                await wire.event("pending_added")
                process.stdin.close()
                await wire.event("pending_resolved", resolution="withdrawn")
                assert process.wait(30) == 0
            finally:
                process.kill()


def test_a_wrong_workspace_is_reported_at_the_start(server):
    assert "it has project" in complaint(server.cli("mcp", "--workspace", "nowhere", input=""))


async def test_with_draft_a_write_returns_at_once_and_is_ready_for_review(server, root):
    async with bridge(server, options=["--draft"]) as (wire, agent):
        assert not (await agent.call_tool("write_file", {"path": "a", "content": "a\n"})).is_error
        (info,) = (await wire.call("chat.list"))["chats"]
        assert (info["needs"], info["draft"]["files"]) == ("ready", 1) and not (root / "a").exists()
