"""Cancels, crashes and agents that misbehave."""

import os
import signal

import pytest

from tests.support.conversation import say, waiting
from tests.support.wire import eventually


def all_ended_once(wire):
    started, ended = ([event["op"] for event in wire.seen(type)] for type in ("op_started", "op_ended"))
    return sorted(started) == sorted(ended)


async def cancel(chat, turn):
    await chat.call("op.cancel", op=turn)
    assert (await chat.wire.event("op_ended", op=turn))["outcome"]["status"] == "cancelled"
    assert all_ended_once(chat.wire) and not (await chat.call("pending.list"))["pending"]


async def test_a_cancel_answers_what_is_held_and_lands_nothing(stage, root):
    by_client = ["ask", "fs/write_text_file", {"path": str(root / "a"), "content": "1"}]
    async with stage.chat() as chat:
        for steps in (
            [["write", "a", "1"], ["write", "b", "2"]],
            [by_client],
            [["sneak", "a", "1"]],
            [["terminal", {"command": "touch a"}]],
            [["shell", "touch a"]],
        ):
            turn = await stage.start(chat, *steps)
            await waiting(chat)
            await cancel(chat, turn)
            assert (await stage.play(chat, ["show", "a"]))["text"] == "(no file)"
        assert os.listdir(root) == [] and not chat.wire.seen("notice", kind="killed")


@pytest.mark.parametrize("kind", ["auto", "copy"])
async def test_a_cancel_stops_what_it_left_running_and_discards_what_that_wrote(stage, root, kind):
    async with stage.chat(f'[view]\nkind = "{kind}"', mode="auto") as chat:
        turn = await stage.start(chat, ["shell", "touch half; sleep 614 & sleep 614"])
        await eventually(lambda: len(stage.processes("614")) == 2)
        await cancel(chat, turn)
        assert not stage.processes("614")
        assert (await stage.play(chat, ["show", "half"]))["text"] == "(no file)"
        assert "discarded unreviewed: half" in stage.told()[-1] and os.listdir(root) == []

        turn = await stage.start(chat, ["sneak", "half", ""], ["say", "ready"], ["until_cancelled"])
        await chat.wire.event("output", op=turn)
        await cancel(chat, turn)
        await say(chat, "Go on.")
        assert os.listdir(root) == [] and len(stage.heard("initialize")) == 2


async def test_an_agent_that_does_not_stop_or_start_is_killed(stage):
    limits = "[limits]\nagent_stop_seconds = 0.2\n"
    async with stage.chat(limits + stage.table("mute", "mute")) as chat:
        turn = await stage.start(chat, ["say", "ready"], ["hang"])
        await chat.wire.event("output", op=turn)
        await cancel(chat, turn)
        assert chat.wire.seen("notice", kind="killed") and not stage.processes()

        mute = await chat.wire.chat(agent="mute")
        turn = await stage.start(mute, ["say", "never"])
        await eventually(lambda: len(stage.heard("initialize")) == 2)
        await cancel(mute, turn)
        assert not stage.processes()
    async with stage.chat("[limits]\nagent_start_seconds = 0.2", quirks="mute") as chat:
        assert (await say(chat, "Hello."))["code"] == "agent_timeout" and not stage.processes()


async def test_each_failure_is_a_clear_error_in_its_own_chat(stage, root):
    error = {"error": {"code": -32603, "message": "Internal error", "data": {"details": "no credit"}}}
    async with stage.chat("[limits]\nagent_line_bytes = 20000") as chat:
        other = await chat.wire.chat(agent="actor")
        waits = await stage.start(other, ["write", "other", "1"])
        (pending,) = await waiting(other)
        for step, code, words in (
            (["crash", "out of cheese"], "agent_crashed", "with code 3. Its last output:\nout of cheese"),
            (["raw", '{"jsonrpc": "2.0", "id'], "agent_protocol", "broken JSON-RPC message"),
            (["say", "x" * 30_000], "agent_protocol", "agent_line_bytes"),
            (["update", {"sessionUpdate": "tool_call"}], "agent_protocol", "toolCallId"),
            (["end", {"stopReason": 7}], "agent_protocol", "wrong answer to session/prompt"),
            (["end", error], "agent_error", "no credit"),
            (["end", {"stopReason": "max_tokens"}], "max_tokens", "limit of tokens"),
        ):
            outcome = await stage.play(chat, step, ["until_cancelled"])
            assert (outcome["status"], outcome["code"]) == ("failed", code) and words in outcome["text"]
        assert (await stage.play(chat, ["say", "Fine."]))["text"] == "Fine."
        assert await other.answer(pending) == "applied"
        assert (await other.outcome(waits))["status"] == "ok"


async def test_a_log_line_or_a_bad_field_costs_only_itself(stage, root):
    diffs = [{"type": "diff", "path": "b", "newText": {"an": "object"}}, 7]
    call = {"sessionUpdate": "tool_call", "toolCallId": "odd", "kind": "read", "status": "completed"}
    call |= {"title": {"an": "object"}, "content": diffs, "locations": [{"path": {}}, {"path": "b"}]}
    plan = {"sessionUpdate": "plan", "entries": [{"content": {}}, {"content": "Sound", "status": 7}]}
    async with stage.chat() as chat:
        outcome = await stage.play(
            chat,
            ["raw", "Warning: out of cheese"],
            ["raw", '{"level": "info", "id": 3, "method": "GET"}'],
            ["update", call],
            ["update", plan],
            ["say", {"an": "object"}],
            ["ask", "terminal/create", {"command": "rm", "args": ["-i", 7, "a"]}],
        )
        assert outcome["status"] == "ok" and "Invalid params" in outcome["text"]
        assert chat.wire.seen("op_started", tool="read_file")[0]["args"] == {"path": "b"}
        assert chat.wire.seen("plan_changed")[0]["entries"] == [{"text": "Sound", "status": "pending"}]
        assert "out of cheese" in stage.server.log and len(stage.heard("initialize")) == 1


async def test_another_version_is_refused_unless_the_config_knows_better(stage):
    async with stage.chat(stage.table("both", "v2", "assume_version_1 = true"), quirks="v2") as chat:
        outcome = await say(chat, "Hello.")
        assert outcome["code"] == "agent_protocol" and "speaks version 2" in outcome["text"]
        assert (await say(await chat.wire.chat(agent="both"), "Hello."))["status"] == "ok"


async def test_what_was_offered_before_a_crash_can_still_be_accepted(stage, root):
    async with stage.chat() as chat:
        turn = await stage.start(
            chat, ["write", "a", "1"], ["until_file", "go"], ["sneak", "b", ""], ["crash", ""]
        )
        (pending,) = await waiting(chat)
        (stage.notes / "go").touch()
        await eventually(lambda: not stage.processes())
        assert await chat.answer(pending) == "applied"
        assert (await chat.outcome(turn))["code"] == "agent_crashed"

        turn = await stage.start(chat, ["shell", "true"])
        await waiting(chat)
        stage.processes()[-1].kill()
        assert (await chat.wire.event("op_ended", op=turn))["outcome"]["code"] == "agent_crashed"
        assert all_ended_once(chat.wire) and not (await chat.call("pending.list"))["pending"]
        assert os.listdir(root) == ["a"]


async def test_a_missing_login_program_or_mode_says_what_to_do(stage, root):
    (root / "plan.txt").write_text("words")
    config = '[agents.absent]\nkind = "acp"\ncommand = ["no-such-agent"]\n'
    async with stage.chat(config + stage.table("rash", extra='mode = "other"'), quirks="login") as chat:
        outcome = await say(chat, "Hello.", attachments=[{"path": "plan.txt"}])
        assert outcome["code"] == "agent_login" and "Knock twice" in outcome["text"]
        outcome = await say(await chat.wire.chat(agent="absent"), "Hello.")
        assert outcome["code"] == "agent_missing" and "no-such-agent" in outcome["text"]
        assert "Set `mode`" in (await say(await chat.wire.chat(agent="rash"), "Hello."))["text"]
        assert not stage.processes()

        (stage.notes / "login").touch()
        assert (await say(chat, "Again."))["status"] == "ok"
        assert "Hello." in stage.told()[0] and "plan.txt" in stage.told()[0]


@pytest.mark.parametrize("ending", ["delete", signal.SIGTERM, signal.SIGKILL])
async def test_no_agent_outlives_its_chat_or_its_server(stage, root, ending):
    async with stage.chat(mode="auto") as chat:
        await stage.start(chat, ["shell", "touch half; sleep 615"])
        processes = await eventually(lambda: stage.processes("615")) + stage.processes()
        if ending == "delete":
            await chat.call("chat.delete")
        else:
            stage.server.stop(ending)
        await eventually(lambda: not any(process.is_running() for process in processes))
        assert os.listdir(root) == []
