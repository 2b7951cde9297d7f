"""Questions, plans, options, slash commands and MCP tools, with real agents."""

import json
import re
from contextlib import suppress
from functools import partial

import psutil
import pytest
import trio

from tests.agents.conftest import SETUPS
from tests.agents.test_real_agents import finished, held
from tests.end_to_end.test_conversation_mcp import NOTES
from tests.support.conversation import say, send
from tests.support.model import Reply, call
from tests.support.wire import PATIENCE_SECONDS, eventually

pytestmark = pytest.mark.agents

PLAN = '# Paint it\n\n1. Buy "paint"'
CHOICES = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}]
QUESTION = {"question": "Which colour?", "header": "Colour", "options": CHOICES}
# The tools with which it asks and ends a plan, the option that has a plan mode, and how its model hears Blue.
PLANNING = {
    "claude": ("AskUserQuestion", "ExitPlanMode", "mode", r"=\"Blue\""),
    "qwen": ("ask_user_question", "exit_plan_mode", "mode", "**Colour**: Blue"),
    "codex": ("request_user_input", None, "collaboration_mode", r"[\"Blue\"]"),
}
ADD = {"opencode": "notes_add", "codex": "add in mcp__notes"}


def has_asked_or_ended(wire, asked, turn):
    return len(wire.seen("pending_added")) > asked or wire.seen("op_ended", op=turn)


def values(chat):
    return {option["id"]: option["value"] for option in chat.wire.seen("options_changed")[-1]["options"]}


@pytest.mark.parametrize("name", SETUPS)
async def test_it_asks_plans_and_uses_the_configs_tools(start_agent, root, name):
    def write_plan():
        return call("Write", file_path=re.search(r"/[\w/.-]*plans/[\w-]+\.md", agent.heard)[0], content=PLAN)

    agent = start_agent(name, f"[mcp.notes]\ncommand = {json.dumps(NOTES)}")
    async with agent.server.connect() as wire:
        chat = await wire.chat(agent=name)
        controls = await chat.call("agent.controls")
        assert {"model", "mode"} <= {option.get("category") for option in controls["options"]}
        assert "review" in " ".join(command["name"] for command in controls["commands"])
        assert (await say(chat, "/tmp is full"))["text"] == "All done." and "/tmp is full" in agent.heard

        if name in PLANNING:
            ask, end_plan, option, blue = PLANNING[name]
            await chat.call("agent.set_option", option=option, value="plan")
            more = {"id": "colour"} if name == "codex" else {"multiSelect": False}
            proposal = Reply(f"<proposed_plan>\n{PLAN}\n</proposed_plan>")
            agent.will(
                *[agent.shell("ls"), write_plan] * (name == "claude"),
                agent.tool(ask, questions=[QUESTION | more]),
                agent.tool(end_plan, plan=PLAN) if end_plan else proposal,
            )
            turn = await send(chat, "Make a plan.")
            if name == "claude":  # it asks before a command while it plans too
                await chat.answer(await held(chat, turn, "command"))
            pending = await held(chat, turn, "command")
            field = pending["question"]["fields"][0]
            assert [choice["title"] for choice in field["choices"]][:2] == ["Red", "Blue"]
            await chat.answer(pending, answers={field["name"]: "Blue"})
            pending = await held(chat, turn, "command")
            assert pending["plan"].strip() == PLAN and blue in agent.heard
            await chat.answer(pending)
            await finished(chat, turn)
            assert values(chat)[option] == "default"

        search = {"claude": "ToolSearch", "qwen": "tool_search"}.get(name)
        add = agent.tool(ADD.get(name, "mcp__notes__add"), text="quince")
        asked = len(wire.seen("pending_added"))
        with trio.fail_after(PATIENCE_SECONDS):
            while len(wire.seen("pending_added")) == asked:  # an agent connects in its own time
                agent.will(*[agent.tool(search, query="select:mcp__notes__add")] * bool(search), add, add)
                turn = await send(chat, "Take a note.")
                await wire.until(partial(has_asked_or_ended, wire, asked, turn))
        pending = await held(chat, turn, "command")
        assert pending["command"].startswith("mcp notes add ") and "quince" in pending["command"]
        await chat.answer(pending, always=True)
        await chat.answer(await held(chat, turn, "create"))
        await chat.answer(await held(chat, turn, "edit"))
        await finished(chat, turn)
        assert (root / "notes.txt").read_text() == "quince\nquince\n"


async def test_claude_keeps_its_model_and_memory_when_its_inner_session_dies(start_agent):
    agent = start_agent("claude")

    def inner():
        for process in psutil.Process(agent.server.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if "--output-format" in process.cmdline():
                    return process

    async with agent.server.connect() as wire:
        chat = await wire.chat(agent="claude", options={"model": "fable", "effort": "high"})
        await say(chat, "Remember the word quince.")
        assert "fable" in agent.requests[-1].body["model"] and '"effort": "high"' in json.dumps(
            agent.requests[-1].body
        )
        assert await chat.refusal("agent.set_option", option="mode", value="auto") == "option_refused"
        assert "Sonnet" in (await say(chat, "/model sonnet"))["text"] and values(chat)["model"] == "sonnet"

        (dying := inner()).kill()
        await eventually(lambda: not dying.is_running())
        agent.will(agent.tool("Write", file_path={"an": "object"}, content={"and": "another"}))
        assert (await say(chat, "Go on."))["text"] == "All done."
        assert "sonnet" in agent.requests[-1].body["model"] and "quince" in agent.heard
        assert (await chat.call("chat.watch"))["info"]["tokens"] == 110 * len(agent.requests)
