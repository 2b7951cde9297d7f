"""An ACP agent's questions, plans, options and commands, in the terminal and in an editor."""

import json

import pytest
from acp import schema

from tests.actors.agent.acp.stage import Stage
from tests.actors.agent.acp.test_questions import ALLOW, COLOURS, FORM
from tests.support.conversation import waiting
from tests.support.wire import eventually
from tests.ui.helpers import Terminal, complaint, output
from tests.ui.test_editors import open_editor

ASK = ["ask", "elicitation/create", FORM]
PLAN_CALL = {"toolCallId": "1", "kind": "switch_mode", "rawInput": {"plan": '# Paint\n\n1. Buy **"red"**'}}
PLAN = ["ask", "session/request_permission", {"toolCall": PLAN_CALL, "options": ALLOW}]


@pytest.fixture
def stage(serve, tmp_path, root, monkeypatch):
    monkeypatch.chdir(root)
    return Stage(serve, tmp_path)


def test_the_terminal_chat_answers_approves_and_sets(stage, serve):
    server = serve(stage.table(quirks="options"))
    with Terminal(server, "chat", "--no-draft", "--model", "large", "--option", "effort=high") as terminal:
        terminal.sees("actor · The large")
        terminal.type("/tid\t")
        terminal.sees("/tidy what: Tidy up")
        terminal.type(" up\r")
        terminal.until(lambda: stage.told() == ["/tidy up"])
        terminal.type("/model small\r/set mode plan\r")
        terminal.sees("think The high\nmode The plan")
        terminal.sees("actor · The small · planning")

        terminal.type(json.dumps([ASK, PLAN]) + "\r")
        terminal.sees("1. Red  Warm")
        terminal.sees("Ctrl-O answers")
        terminal.type("\x0f")
        for question, typed in ("Colour (", "2"), ("sides (", "1,2"):
            terminal.asks(question)
            terminal.type(f"{typed}\r")
        terminal.sees("takes at most 1 of its choices")
        replies = {"sides (": "left", "count (": "", "name (": "Ann", "sure (": "n", "Send the answers": "y"}
        for question, typed in replies.items():
            terminal.asks(question)
            terminal.type(f"{typed}\r")
        terminal.sees('│ 1. Buy "red"')
    answers = {"colour": "b", "sides": ["left"], "count": 3, "name": "Ann", "sure": False}
    assert {"action": "accept", "content": answers} in [each.get("result") for each in stage.heard()]


async def test_a_script_answers_by_name(stage):
    async with stage.chat() as chat:
        turn = await stage.start(chat, ASK)
        (pending,) = await waiting(chat)
        cli = stage.server.cli
        assert "question" in output(cli("pending")) and "Colour [colour]" in output(
            cli("show", pending["id"])
        )
        assert "--answer" in complaint(cli("accept", pending["id"]))
        assert "from 1 to 2" in complaint(cli("accept", pending["id"], "--answer", "colour=green"))
        output(cli("accept", pending["id"], "--answer", "colour=red"))
        assert json.loads((await chat.outcome(turn))["text"])["content"] == {"colour": "r", "count": 3}


async def test_an_editor_gets_options_commands_forms_and_plans(stage, serve, root):
    server = serve(stage.table(quirks="options"))
    forms = schema.ClientCapabilities.model_validate({"elicitation": {"form": {}}})
    async with open_editor(server, client_capabilities=forms) as editor:
        new = await editor.call("new_session", cwd=str(root), mcp_servers=[])
        assert [option.id for option in new.config_options] == ["stagedoor_mode", "model", "think", "mode"]
        (listed,) = await eventually(lambda: editor.updates("available_commands_update"))
        assert [command["name"] for command in listed["availableCommands"]] == ["tidy"]
        await editor.call("set_config_option", session_id=new.session_id, config_id="model", value="large")
        prompt = editor.prompt(new.session_id, json.dumps([["tell_values"], ASK, PLAN]))
        plan = await editor.question()
        assert plan.call["content"][0]["content"]["text"] == PLAN_CALL["rawInput"]["plan"]
        plan.answer("accept")
        await editor.finish(prompt)
        assert "large low" in editor.said() and '{"colour": "b", "count": 2}' in editor.said()

    one = FORM | {"requestedSchema": {"properties": {"colour": {"type": "string", "oneOf": COLOURS}}}}
    async with open_editor(server) as editor:
        new = await editor.call("new_session", cwd=str(root), mcp_servers=[])
        prompt = editor.prompt(new.session_id, json.dumps([["ask", "elicitation/create", one]]))
        (await editor.question()).answer("1")
        await editor.finish(prompt)
        assert '{"colour": "b"}' in editor.said()
