"""Events, input and sessions."""

import base64
import io

from PIL import Image

from stagedoor.actors.agent.catalog import Catalog
from stagedoor.actors.agent.settings import AcpSettings
from stagedoor.protocol.limits import Limits
from tests.support.conversation import say, send, streamed
from tests.support.wire import eventually


async def test_what_it_says_becomes_ordinary_events(stage):
    plan = [{"content": "Look", "priority": "high", "status": "in_progress"}]
    async with stage.chat(quirks="banner", extra='mode = "careful"') as chat:
        turn = await stage.start(
            chat,
            ["say", "Hmm.", "agent_thought_chunk"],
            ["say", "First "],
            ["say", "this."],
            ["use", "search", {"pattern": "x"}],
            ["update", {"sessionUpdate": "plan", "entries": plan}],
            ["update", {"sessionUpdate": "usage_update", "used": 70, "size": 1000}],
            ["update", {"sessionUpdate": "from_the_future"}],
            ["update", {"sessionUpdate": "plan", "entries": "none"}],
            ["say", "Half \ud83d"],
            ["end", {"stopReason": "end_turn", "usage": {"inputTokens": 99, "outputTokens": 5}}],
        )
        wire = chat.wire
        assert (await wire.event("op_ended", op=turn))["outcome"]["text"] == "Half \ufffd"
        (search,) = wire.seen("op_started", tool="search", parent=turn, args={"pattern": "x"})
        before = [event for event in wire.seen("output", stream="text") if event["seq"] < search["seq"]]
        assert "".join(event["text"] for event in before) == "First this."
        assert streamed(chat, "reasoning") == "Hmm."
        assert wire.seen("plan_changed", entries=[{"text": "Look", "status": "in_progress"}])
        assert wire.seen("usage", input_tokens=70, output_tokens=5, context_tokens=1000)
        assert stage.heard("session/set_mode")[0]["modeId"] == "careful"


async def test_attachments_go_as_the_blocks_that_it_takes(stage, root):
    picture = io.BytesIO()
    Image.new("RGB", (4, 4)).save(picture, "PNG")
    (root / "a.png").write_bytes(picture.getvalue())
    (root / "a b.txt").write_text("words")
    attachments = [{"path": "a.png"}, {"path": "a b.txt"}]
    async with stage.chat(stage.table("plain", "plain")) as chat:
        await say(chat, "Look.", attachments=attachments)
        await say(await chat.wire.chat(agent="plain"), "Look.", attachments=attachments)
    (_, image, text), (_, link, inline) = (each["prompt"] for each in stage.heard("session/prompt"))
    assert base64.b64decode(image["data"]) == picture.getvalue()
    assert text["resource"]["text"] == "words" and text["resource"]["uri"] == (root / "a b.txt").as_uri()
    assert link["uri"] == (root / "a.png").as_uri() and "words" in inline["text"]


async def test_a_steer_arrives_once_by_the_extension_or_by_a_prompt(stage):
    async with stage.chat(stage.table("able", "steering") + stage.table("late", "steering deaf")) as first:
        for agent, wait, prompts, steers in (
            ("able", "until_steered", 0, 1),
            ("late", "until_steered", 1, 1),
        ):
            chat = await first.wire.chat(agent=agent)
            turn = await stage.start(chat, ["say", "ready"], [wait])
            await chat.wire.event("output", op=turn)
            assert await send(chat, f"left, {agent}", route="steer") == turn
            assert (await chat.outcome(turn))["status"] == "ok"
            assert stage.told().count(f"left, {agent}") == prompts
            assert stage.told("_session/steering").count(f"left, {agent}") == steers

        turn = await stage.start(first, ["say", "ready"], ["until_file", "go"])
        await first.wire.event("output", op=turn)
        later = await send(first, "later", route="queue")
        assert await send(first, "right", route="steer") == turn
        (stage.notes / "go").touch()
        await first.outcome(later)
        assert stage.told()[-2:] == ["right", "later"]
        assert len(first.wire.seen("input_delivered", op=turn)) == 2

        turn = await stage.start(first, ["say", "ready"], ["until_cancelled"])
        await first.wire.event("output", op=turn)
        assert (await say(first, "instead", route="interrupt"))["status"] == "ok"
        assert (await first.outcome(turn))["status"] == "cancelled"
        assert stage.told()[-1] == "instead" and len(stage.heard("initialize")) == 3


async def test_an_idle_agent_is_stopped_and_loaded_again(stage):
    async with stage.chat("[limits]\nagent_idle_seconds = 0.2\n" + stage.table("new", "forgetful")) as chat:
        forgetful = await chat.wire.chat(agent="new")
        for each in (chat, forgetful):
            await stage.play(each, ["say", "My first answer."])
        await eventually(lambda: not stage.processes())

        assert (await stage.play(chat, ["say", " Again."]))["status"] == "ok"
        first, _, again = stage.heard("session/prompt")
        assert first["sessionId"] == again["sessionId"] == stage.heard("session/load")[0]["sessionId"]
        assert streamed(chat) == "My first answer. Again."
        assert not chat.wire.seen("op_started", tool="read_file")

        await say(forgetful, "Remember?")
        assert "You: My first answer." in stage.told()[-1]
        assert chat.wire.seen("notice", chat=forgetful.id, kind="new_session")


def test_presets_are_found_on_path_and_the_config_wins(tmp_path):
    for name in ("qwen", "opencode"):
        (tmp_path / name).touch(0o755)
    mine = AcpSettings(command=["qwen", "--acp", "-m", "mine"], pass_env=["MY_KEY"])
    catalog = Catalog({"qwen": mine}, {"PATH": str(tmp_path)}, Limits())
    assert catalog.settings == {"qwen": mine, "opencode": AcpSettings(command=["opencode", "acp"])}
    assert "MY_KEY" in catalog.secret_names()
    assert not Catalog({}, {"PATH": str(tmp_path), "STAGEDOOR_NO_PRESETS": "1"}, Limits()).settings
