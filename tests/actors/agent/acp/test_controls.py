"""An agent's options, slash commands, MCP servers and notices."""

import shutil

import pytest

from tests.support.conversation import say, send, waiting

CAREFUL = 'mode = "careful"'


def values(controls):
    return {option["category"]: option["value"] for option in controls["options"]}


async def test_options_are_picked_for_a_new_chat_changed_later_and_kept(stage):
    async with stage.chat(quirks="options", extra=CAREFUL) as plain:
        wire = plain.wire
        assert "controls" not in await plain.call("chat.watch")
        chat = await wire.chat(agent="actor", options={"effort": "high"})
        controls = await chat.call("agent.controls")
        assert values(controls) == {"model": "small", "effort": "high", "mode": "careful"}
        assert controls["commands"] == [{"name": "tidy", "description": "Tidy up", "hint": "what"}]

        await chat.call("agent.set_option", option="model", value="the LARGE")
        await chat.call("agent.set_option", option="think", value="low")
        await chat.call("agent.set_option", option="mode", value="plan")
        assert values(wire.seen("options_changed")[-1]) == {"model": "large", "effort": "low", "mode": "plan"}
        for option, value in ("model", "huge"), ("colour", "red"):
            assert await chat.refusal("agent.set_option", option=option, value=value) == "option_refused"
        assert (await stage.play(chat, ["crash", ""]))["code"] == "agent_crashed"
        assert values((await chat.call("chat.watch"))["controls"])["model"] == "large"
        assert (await stage.play(chat, ["tell_values"]))["text"] == "large low plan"

        wrong = await wire.chat(agent="actor", options={"model": "huge"})
        outcome = await say(wrong, "Hello.")
        assert outcome["code"] == "option_refused" and "small, large" in outcome["text"]
        assert (await say(wrong, "Go on."))["status"] == "ok" and "Hello." in stage.told()[-1]
        assert await wire.refusal("chat.create", options={"model": "large"}) == "option_refused"


@pytest.mark.parametrize("quirks", ["options", "old"])
async def test_a_mode_that_does_not_ask_lasts_only_while_the_chat_is_auto(stage, quirks):
    async with stage.chat(quirks=quirks, extra=CAREFUL) as chat:

        async def put_back():
            await chat.wire.until(lambda: values(chat.wire.seen("options_changed")[-1])["mode"] == "careful")
            return (await stage.play(chat, ["tell_values"]))["text"] == "large low careful"

        await chat.call("agent.set_option", option="model", value="large")
        assert await chat.refusal("agent.set_option", option="mode", value="rash") == "option_refused"
        await stage.play(chat, ["switch", "rash"])
        assert await put_back()
        assert "put back" in chat.wire.seen("notice", kind="protection")[0]["text"]

        await chat.call("chat.set_mode", mode="auto")
        await chat.call("agent.set_option", option="mode", value="rash")
        assert (await stage.play(chat, ["tell_values"]))["text"] == "large low rash"
        await chat.call("chat.set_mode", mode="supervised")
        assert await put_back()


async def test_an_edit_in_plan_mode_waits_even_in_auto(stage, root):
    async with stage.chat(quirks="options", mode="auto") as chat:
        await chat.call("agent.set_option", option="mode", value="plan")
        turn = await stage.start(chat, ["write", "a", "1"])
        (pending,) = await waiting(chat)
        assert "plan mode" in pending["remarks"][-1]
        await chat.answer(pending, "reject")
        await chat.outcome(turn)
        assert not (root / "a").exists()


async def test_no_mode_stops_an_unconfined_agent_from_asking(stage):
    async with stage.chat('[view]\nkind = "none"', quirks="options", extra=CAREFUL, mode="auto") as chat:
        assert await chat.refusal("agent.set_option", option="mode", value="rash") == "option_refused"


async def test_an_agent_that_never_starts_holds_up_no_delete(stage):
    async with stage.chat(quirks="mute") as chat:
        asked = await chat.wire.send("agent.controls", chat=chat.id)
        await chat.call("chat.delete")
        assert "error" in await chat.wire.until(lambda: chat.wire.responses.get(asked))
        assert not stage.processes()


async def test_a_slash_command_is_a_prompt_of_its_own(stage):
    async with stage.chat(quirks="steering", mode="auto") as chat:
        await say(chat, "$ echo news")
        await say(chat, " /tidy the shed\n")
        assert stage.told() == ["/tidy the shed"]

        turn = await stage.start(chat, ["say", "ready"], ["until_file", "go"])
        await chat.wire.event("output", op=turn)
        assert await send(chat, "/tidy") == turn
        await chat.wire.until(lambda: len(chat.wire.seen("input_delivered")) == 3)
        (stage.notes / "go").touch()
        await chat.outcome(turn)
        assert "echo news" in stage.told()[1] and stage.told()[2:] == ["/tidy"]
        assert not stage.heard("_session/steering")


async def test_mcp_servers_are_passed_on_and_notices_shown(stage):
    config = """
        [mcp.near]
        command = ["true", "-x"]
        pass_env = ["NEAR_KEY", "STAGEDOOR_OTHER"]
        [mcp.far]
        url = "http://127.0.0.1:1/mcp"
        api_key_env = "FAR_KEY"
        [mcp.gone]
        command = ["no-such-server"]
    """
    keys = {"NEAR_KEY": "near-0123456789", "FAR_KEY": "far-0123456789", "STAGEDOOR_OTHER": "ours"}
    notice = {"sessionUpdate": "notice", "severity": "info", "title": "Key", "description": keys["FAR_KEY"]}
    async with stage.chat(config + stage.table("plain", "plain"), env=keys) as chat:
        await stage.play(chat, ["update", notice])
        near, far = stage.heard("session/new")[0]["mcpServers"]
        assert (near["command"], near["args"]) == (shutil.which("true"), ["-x"])
        assert near["env"] == [{"name": "NEAR_KEY", "value": keys["NEAR_KEY"]}]
        assert far["headers"] == [{"name": "Authorization", "value": f"Bearer {keys['FAR_KEY']}"}]
        assert "no-such-server" in chat.wire.seen("notice", kind="mcp")[0]["text"]
        assert chat.wire.seen("notice", kind="agent")[0]["text"] == "Key: [API key]"

        await say(await chat.wire.chat(agent="plain"), "Hello.")
        assert stage.heard("session/new")[1]["mcpServers"] == [near]
        assert any("none by URL" in each["text"] for each in chat.wire.seen("notice", kind="mcp"))


async def test_an_mcp_call_that_cannot_be_shown_whole_is_refused(stage):
    call = {"toolCallId": "one", "name": "mcp__near__add", "rawInput": {"text": "x" * 2000}}
    question = {"toolCall": call, "options": [{"optionId": "yes", "kind": "allow_once"}]}
    async with stage.chat('[mcp.near]\ncommand = ["true"]\n[limits]\ncommand_bytes = 1000\n') as chat:
        said = await stage.play(chat, ["ask", "session/request_permission", question])
        assert "yes" not in said["text"] and not chat.wire.seen("pending_added")
        assert chat.wire.seen("op_ended")[0]["outcome"]["code"] == "too_large"
