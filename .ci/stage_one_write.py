"""Uses an installed Stagedoor as a newcomer would: serve, fetch the page, stage a write, accept it."""

import json
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import trio

from stagedoor.protocol.commands.chats import ChatCreate
from stagedoor.protocol.commands.operations import ToolCall
from stagedoor.ui.client import connect

STAGEDOOR = str(Path(sys.executable).with_name("stagedoor"))


async def stagedoor(*args: object) -> bytes:
    return (await trio.run_process([STAGEDOOR, *map(str, args)], capture_stdout=True)).stdout


async def stage_and_accept(project: Path, state: Path) -> None:
    with trio.fail_after(60):
        while not (state / "server.json").exists():
            await trio.sleep(0.05)
        page = json.loads((state / "server.json").read_text())["url"].replace("ws", "http", 1)[:-2]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"<script" in direct.open(page).read()
        async with connect(state=state) as client, trio.open_nursery() as nursery:
            chat = (await client.call(ChatCreate())).chat
            args = {"path": "hello.txt", "content": "hello\n"}
            nursery.start_soon(client.call, ToolCall(chat=chat, op="1", tool="write_file", args=args))
            while not (waiting := json.loads(await stagedoor("pending", "--json", "--state", state))):
                pass
            assert not (project / "hello.txt").exists()
            await stagedoor("accept", waiting[0]["id"], "--state", state)
    assert (project / "hello.txt").read_text() == "hello\n"


with tempfile.TemporaryDirectory() as scratch:
    project, state, config = (Path(scratch, name) for name in ("project", "state", "config.toml"))
    project.mkdir()
    config.touch()
    with subprocess.Popen(
        [STAGEDOOR, "serve", project, "--port", "0", "--state", state, "--config", config]
    ) as server:
        try:
            trio.run(stage_and_accept, project, state)
        finally:
            server.terminate()
