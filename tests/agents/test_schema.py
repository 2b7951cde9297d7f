"""All that Stagedoor sends to an agent, against the protocol's own schema."""

import json

import pytest
from jsonschema import Draft202012Validator
from PIL import Image

from tests.actors.agent.acp.stage import Stage
from tests.actors.agent.acp.test_questions import FORM
from tests.agents.conftest import INSTALLED
from tests.support.conversation import waiting

pytestmark = pytest.mark.agents

SCHEMA = INSTALLED / "node_modules/@agentclientprotocol/sdk/schema/v1/schema.json"
MCP = '[mcp.near]\ncommand = ["true"]\nenv = { A = "b" }\n[mcp.far]\nurl = "http://127.0.0.1:1/mcp"\n'


def check(definitions, method, endings, value):
    (name,) = (n for n, d in definitions.items() if d.get("x-method") == method and n.endswith(endings))
    Draft202012Validator({"$defs": definitions, "$ref": f"#/$defs/{name}"}).validate(value)


async def test_every_kind_of_message_fits_the_schema(serve, root, tmp_path):
    Image.new("RGB", (4, 4)).save(root / "a.png")
    Image.new("RGB", (4, 4)).save(root / "a.pdf")
    (root / "a.txt").write_text("words")
    attachments = [{"path": name} for name in ("a.png", "a.pdf", "a.txt")]
    stage = Stage(serve, tmp_path)
    async with stage.chat(MCP, quirks="options", extra='mode = "careful"', mode="auto") as chat:
        await chat.call("agent.set_option", option="model", value="large")
        turn = await stage.start(chat, ["ask", "elicitation/create", FORM])
        await chat.answer((await waiting(chat))[0], answers={"colour": "r", "sides": ["top"], "count": 2})
        await chat.outcome(turn)
        await stage.play(
            chat,
            ["ask", "fs/read_text_file", {"path": str(root / "a.txt")}],
            ["ask", "fs/write_text_file", {"path": str(root / "b.txt"), "content": "b"}],
            ["terminal", {"command": "echo ready"}],
            ["terminal", {"command": "echo ready; sleep 617"}, True, "ready"],
            attachments=attachments,
        )
        await chat.call("chat.set_mode", mode="supervised")
        await stage.start(chat, ["shell", "true"])
        await waiting(chat)
        assert (await stage.play(chat, ["crash", ""], route="interrupt"))["code"] == "agent_crashed"
        assert (await stage.play(chat, ["say", "Back."]))["status"] == "ok"

    definitions = json.loads(SCHEMA.read_text())["$defs"]
    asked = json.loads(f"[{(stage.notes / 'asked').read_text().rstrip(',')}]")
    methods = set()
    for message in stage.heard():
        if "method" in message:
            method = message["method"]
            check(definitions, method, ("Request", "Notification"), message["params"])
        else:
            method = dict(asked)[message["id"]]
            check(definitions, method, ("Response",), message["result"])
        methods.add(method)
    sessions = ("new", "load", "set_mode", "set_config_option", "prompt", "cancel", "request_permission")
    served = {
        d["x-method"] for d in definitions.values() if d.get("x-method", "").startswith(("fs/", "term"))
    }
    assert methods == {"initialize", "elicitation/create", *(f"session/{name}" for name in sessions), *served}
