"""A program edits a real repository, the edit waits, and a person keeps half of it from the command line."""

import json
import subprocess
from pathlib import Path

import pytest
import trio
from websockets.sync.client import connect as connect_websocket

from stagedoor.protocol.commands.chats import ChatCreate
from stagedoor.protocol.commands.operations import OpWait, ToolCall
from stagedoor.ui.client import connect

REPOSITORY = Path(__file__).parents[2]
PATH = "pyproject.toml"
EDITS = [
    {"old_text": "[build-system]\n", "new_text": "# dropped\n[build-system]\n"},
    {"old_text": "[project.scripts]\n", "new_text": "# kept\n[project.scripts]\n"},
]


def git(*args):
    command = ["git", *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def server(serve, tmp_path, monkeypatch):
    # The checkout may belong to another user, and a clone takes that setting only from a config file.
    (tmp_path / "gitconfig").write_text(f"[safe]\ndirectory = {REPOSITORY}\ndirectory = {REPOSITORY}/.git\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    git("clone", "--quiet", "--no-hardlinks", REPOSITORY, tmp_path / "clone")
    return serve(roots=[tmp_path / "clone"])


def keep_the_second_hunk(server):
    original = (server.root / PATH).read_bytes()
    assert git("-C", server.root, "status", "--porcelain", "--ignored") == ""
    (pending,) = json.loads(server.cli("pending", "--json").stdout)
    assert (pending["path"], len(pending["hunks"])) == (PATH, 2)

    assert server.cli("accept", pending["id"], "--hunks", "1").returncode == 0

    expected = original.replace(b"[project.scripts]\n", b"# kept\n[project.scripts]\n")
    assert (server.root / PATH).read_bytes() == expected != original
    assert git("-C", server.root, "status", "--porcelain", "--ignored") == f" M {PATH}\n"


async def test_with_our_client(server):
    async with connect(state=server.state, as_agent=True) as agent, connect(state=server.state) as watcher:
        chat = (await agent.call(ChatCreate())).chat
        await agent.call(ToolCall(chat=chat, op="read", tool="read_file", args={"path": PATH}))
        async with watcher.watch_inbox() as inbox, trio.open_nursery() as nursery:
            edit = ToolCall(chat=chat, op="edit", tool="edit_file", args={"path": PATH, "edits": EDITS})
            nursery.start_soon(agent.call, edit)
            await anext(inbox)
            await trio.to_thread.run_sync(keep_the_second_hunk, server)
        outcome = await agent.call(OpWait(chat=chat, op="edit"))
    assert (outcome.status, outcome.merged) == ("ok", True)


def test_with_an_independent_client(server):
    headers = {"Authorization": f"Bearer {server.token}"}
    with connect_websocket(server.url, additional_headers=headers, proxy=None) as socket:

        def send(id, method, **params):
            socket.send(json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))

        def receive(wanted):
            while not wanted(message := json.loads(socket.recv(timeout=30))):
                pass
            return message

        def result(id):
            return receive(lambda message: message.get("id") == id)["result"]

        send(1, "chat.create")
        chat = result(1)["chat"]
        send(2, "tool.call", chat=chat, op="read", tool="read_file", args={"path": PATH})
        assert result(2)["status"] == "ok"
        send(3, "inbox.watch")
        assert result(3) == {"pending": []}
        send(4, "tool.call", chat=chat, op="edit", tool="edit_file", args={"path": PATH, "edits": EDITS})
        receive(lambda message: message.get("method") == "events")
        keep_the_second_hunk(server)
        outcome = result(4)
    assert (outcome["status"], outcome["merged"]) == ("ok", True)
