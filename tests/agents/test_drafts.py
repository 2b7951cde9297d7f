"""Real agents at work in a chat's draft of a git repository."""

import os
import sys

import pytest

from tests.agents.test_real_agents import finished, held
from tests.end_to_end.drafts.project import Project
from tests.support.conversation import say, send
from tests.support.site import GIT

pytestmark = pytest.mark.agents

PYTHON = f"{os.path.realpath(sys.executable)} -B"
SOURCE = 'GREETING = "helo"\n\n\ndef add(a, b):\n    return a - b\n\n\ndef twice(a):\n    return a * 3\n'
FIXED = SOURCE.replace("a - b", "a + b").replace("a * 3", "a * 2")
TEST = "import calc, packages.six\nassert (calc.add(1, 2), calc.twice(3)) == (3, packages.six.SIX)\n"


@pytest.fixture
def project(root):
    (root / "calc.py").write_text(SOURCE)
    (root / "notes.md").write_text("old\n")
    (root / ".gitignore").write_text("packages/\nlocal_settings.py\n")
    (root / "local_settings.py").write_text("DEBUG = False\n")
    project = Project(root)
    project.person(f"git init -q -b main; git add .; {GIT} commit -qm First; echo mine >>notes.md")
    return project


@pytest.mark.parametrize("name", ["claude", "qwen", "opencode", "codex", "openai"])
async def test_a_whole_task_asks_nothing_and_then_lands_exactly(start_agent, project, name):
    agent = start_agent(name)
    project.server, before = agent.server, project.tree(skipped=())
    agent.will(
        agent.read("calc.py"),
        agent.edit("calc.py", "    return a - b", "    return a + b"),
        agent.write("check.py", TEST),
        agent.shell("mkdir packages && echo 'SIX = 6' > packages/six.py"),
        agent.shell(f"{PYTHON} check.py"),
        agent.edit("calc.py", "    return a * 3", "    return a * 2"),
        agent.shell(f"{PYTHON} check.py && git add calc.py check.py && {GIT} commit -qm Mend"),
    )
    async with project.chat(agent=name, mode="sandboxed", network="ask") as chat:
        turn = await send(chat, "Mend it.")
        await chat.wire.until(lambda: chat.wire.seen("pending_added") or chat.wire.seen("op_ended", op=turn))
        assert not chat.wire.seen("pending_added")
        await finished(chat, turn)
        assert "private draft" in agent.heard and "AssertionError" in agent.heard
        assert project.tree(skipped=()) == before

        draft = await chat.call("draft.get")
        assert await chat.kinds() == {"calc.py": "edit", "check.py": "create"}
        assert [commit["subject"] for commit in draft["commits"]] == ["Mend"]
        assert [each["path"] for each in draft["ignored"]] == ["packages"]

        await chat.decide("branch", name="mended")
        assert project.person("git log --format=%s mended; git diff --name-only main mended").split() == [
            *("Mend", "First", "calc.py", "check.py")
        ]
        assert project.person("git show mended:calc.py") == FIXED
        expected = project.tree() | {
            "calc.py": (SOURCE.replace("a * 3", "a * 2").encode(), False),
            "packages/six.py": (b"SIX = 6\n", False),
        }
        await chat.accept(files=[{"path": "calc.py", "hunks": [1]}], ignored=["packages"], note="Half.")
        assert project.tree() == expected
        assert project.person("git status -sb") == "## main\n M calc.py\n M notes.md\n"

        agent.will(agent.shell(f"{PYTHON} check.py && echo still-$((1 + 1))"))
        later = await send(chat, "Remember the word quince.")
        await finished(chat, later)
        assert "Half." in agent.heard and "still-2" in agent.heard

        if name == "claude":
            await chat.call("chat.rewind", op=later)
            await say(chat, "Again.")
            assert "Mend it." in agent.heard and "quince" not in agent.heard


@pytest.mark.parametrize("kind", ["overlay", "copy"])
async def test_claudes_ignored_edit_is_offered_and_it_hears_what_stays_behind(start_agent, project, kind):
    agent = start_agent("claude", f'[view]\nkind = "{kind}"\n[shell]\nallow = ["git", "mkdir", "touch"]\n')
    project.server = agent.server
    async with project.chat(agent="claude", draft=False, mode="supervised") as chat:
        agent.will(agent.read("local_settings.py"), agent.edit("local_settings.py", "False", "True"))
        turn = await send(chat, "Turn debugging on.")
        pending = await held(chat, turn, "edit")
        assert (project.root / pending["path"]).read_text() == "DEBUG = False\n"
        await chat.answer(pending)
        await finished(chat, turn)
        assert (project.root / "local_settings.py").read_text() == "DEBUG = True\n"

        commands = ("mkdir packages && touch packages/six.py", f"{GIT} commit -qam Notes", "git status")
        agent.will(*map(agent.shell, commands))
        await finished(chat, await send(chat, "Install, and commit."))
        kept = [path for event in chat.wire.seen("op_ended") for path in event["outcome"].get("kept", ())]
        assert kept == ["packages", ".git"]
        assert "only if the user takes it: packages" in agent.heard and "Commits and branches" in agent.heard


@pytest.mark.parametrize("kind", ["overlay", "copy"])
async def test_opencode_hears_of_a_conflict_in_the_same_turn(start_agent, project, kind):
    agent = start_agent("opencode", f'[view]\nkind = "{kind}"\n')
    project.server = agent.server
    async with project.chat(agent="opencode", draft=False, mode="supervised") as chat:
        agent.will(agent.read("calc.py"), agent.edit("calc.py", "helo", "hello"))
        turn = await send(chat, "Mend the greeting.")
        pending = await held(chat, turn, "edit")
        project.person("sed -i s/helo/hi/ calc.py")
        assert await chat.answer(pending) == "conflict"
        await finished(chat, turn)
        assert "Conflict in calc.py" in agent.heard
        assert (project.root / "calc.py").read_text() == SOURCE.replace("helo", "hi")
