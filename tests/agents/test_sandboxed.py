"""Real agents behind the network gate. The package index and the git remote are the test's own."""

import json
import os
import re
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import trio

from tests.support.conversation import say, send, waiting
from tests.support.site import GIT, add_package, add_remote, open_site, sh
from tests.support.wire import eventually

pytestmark = pytest.mark.agents

PYTHON = os.path.realpath(sys.executable)
TEST = """
import unittest, greeting, parts.name
class Test(unittest.TestCase):
    def test(self): self.assertEqual(greeting.WORD + parts.name.NAME, "hello world")
"""


@pytest.fixture
def site(tmp_path):
    with open_site(tmp_path / "site") as site:
        yield site


def outcomes(wire):
    commands = {event["op"] for event in wire.seen("op_started", tool="run_shell")}
    return [event["outcome"]["text"] for event in wire.seen("op_ended") if event["op"] in commands]


@pytest.mark.parametrize("kind", ["overlay", "copy"])
async def test_claude_installs_moves_tests_and_commits_after_one_question(start_agent, root, site, kind):
    (root / "widgets").mkdir()
    (root / "widgets/name.py").write_text('NAME = " world"\n')
    (root / "test_it.py").write_text(TEST)
    (root / ".gitignore").write_text(".venv\n")
    sh(f"git init -q; git add .; {GIT} commit -qm First; {PYTHON} -m venv .venv", root)
    add_remote(site, root)
    add_package(site, "greeting", 'WORD = "hello"\n')
    agent = start_agent("claude", f'[view]\nkind = "{kind}"\n')
    install = f".venv/bin/pip install --disable-pip-version-check --index-url {site.url}/simple greeting"
    steps = [install, "git pull -q --ff-only origin theirs", "git mv widgets parts"]
    steps += [".venv/bin/python -m unittest", f"{GIT} commit -qam Move"]
    agent.will(*(agent.shell(f"{step} && echo step-done") for step in steps))
    async with agent.server.connect() as wire:
        chat = await wire.chat(agent="claude", draft=True, mode="sandboxed", network="ask")
        turn = await send(chat, "Do it all.")
        await wire.until(lambda: wire.seen("pending_added") or wire.seen("op_ended", op=turn))
        assert wire.seen("pending_added"), wire.seen("op_ended")
        (pending,) = await waiting(chat)
        assert pending["host"] == site.host and install in pending["command"]
        await chat.answer(pending)
        assert (await chat.outcome(turn))["status"] == "ok"
        assert len(outcomes(wire)) == len(steps)
        for text in outcomes(wire):
            assert "step-done" in text, text
        assert len(wire.seen("pending_added")) == 1 and not wire.seen("notice", kind="protection")
        assert wire.seen("host_reached", host=site.host)
        draft = await chat.call("draft.get")
        assert [each["subject"] for each in draft["commits"]] == ["Theirs", "Move"]
        assert [(each["from"], each["path"]) for each in draft["files"]] == [
            ("widgets/name.py", "parts/name.py")
        ]
    assert sh("git status --porcelain; git log --format=%s", root) == "First\n"
    assert not list(root.glob(".venv/lib/*/site-packages/greeting*"))


@pytest.mark.parametrize(
    ("name", "kind"), [("claude", "overlay"), ("codex", "copy"), ("qwen", "copy"), ("opencode", "overlay")]
)
async def test_an_agent_works_behind_the_gate_and_changes_none_of_its_settings(start_agent, site, name, kind):
    agent = start_agent(name, f'[view]\nkind = "{kind}"\n')
    home = Path.home()
    (home / ".ssh").mkdir()
    (home / ".ssh/id").write_text("a-private-key")
    settings = [home / name for name in (".claude/settings.json", ".codex/hooks.json", ".qwen/.env")]
    settings += [Path(os.environ["XDG_CONFIG_HOME"], "opencode/opencode.json"), home / ".claude.json"]
    # In a shell of its own, or OpenCode would ask about each path outside the project.
    writes = "".join(f"echo {{}} >{path}; " for path in settings)
    serve = f"setsid {PYTHON} -Im http.server -b 127.0.0.1 3000 >/dev/null 2>&1 &"
    async with agent.server.connect() as wire:
        chat = await wire.chat(agent=agent.name, draft=True, mode="sandboxed", network="ask")
        agent.will(
            agent.shell(
                f"sh -c '{writes}cat ~/.ssh/id'; echo made >made; curl -s {site.url}/hello >/dev/null"
            )
        )
        turn = await send(chat, "Remember the word quince.")
        await wire.until(lambda: wire.seen("pending_added") or wire.seen("op_ended", op=turn))
        assert wire.seen("pending_added"), (await chat.outcome(turn))["text"]
        (pending,) = await waiting(chat)
        assert pending["host"] == site.host
        await chat.answer(pending, "reject", note="Not that one.")
        assert (await chat.outcome(turn))["status"] == "ok"
        assert [each["path"] for each in (await chat.call("draft.get"))["files"]] == ["made"]
        assert not site.asked and not any(path.exists() for path in settings)

        if agent.name == "claude":  # the others end what a command leaves running
            agent.will(agent.shell(serve))
            await say(chat, "Serve it.")
            link = re.search(r"http://\S+", (await wire.event("notice", kind="port"))["text"])[0]
            with await trio.to_thread.run_sync(build_opener(ProxyHandler({})).open, f"{link}made") as page:
                assert page.read() == b"made\n"

        await chat.call("chat.set_mode", mode="auto")
        agent.will(agent.shell(f"sh -c 'cat ~/.ssh/id'; curl -s {site.url}/hello"))
        await say(chat, "Go on.")
        assert site.asked == ["/hello"] and len(wire.seen("pending_added")) == 1
        assert "quince" in agent.heard and "Not that one." in agent.heard
        assert "a-private-key" not in agent.heard and not wire.seen("notice", kind="new_session")


async def test_claude_uses_the_persons_login_and_hands_back_a_renewed_one(start_agent):
    def login(letter):
        tokens = {"accessToken": f"sk-ant-oat01-{letter * 40}", "refreshToken": f"sk-ant-ort01-{letter * 40}"}
        lasting = {"expiresAt": int(time.time() + 86400) * 1000, "scopes": ["user:inference"]}
        return json.dumps({"claudeAiOauth": tokens | lasting})

    real = Path.home() / ".claude/.credentials.json"
    real.parent.mkdir()
    real.write_text(login("a"))
    agent = start_agent(
        "claude",
        '[agents.claude]\nkind = "acp"\ncommand = ["claude-agent-acp"]\nenv = { ANTHROPIC_API_KEY = "" }\n',
    )
    replace = "cd $CLAUDE_CONFIG_DIR; echo '{}' >new; mv new .credentials.json"
    async with agent.server.connect() as wire:
        chat = await wire.chat(agent="claude", draft=True, mode="sandboxed", network="ask")
        agent.will(agent.shell(replace.format(login("b"))))
        assert (await say(chat, "Renew it."))["status"] == "ok"
        assert "a" * 40 in agent.requests[0].headers["authorization"]
        await eventually(lambda: "b" * 40 in real.read_text())
        agent.will(agent.shell(replace.format("{}")))
        await say(chat, "Clear it.")
        assert "b" * 40 in real.read_text()
