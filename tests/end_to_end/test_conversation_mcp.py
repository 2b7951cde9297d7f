"""The built-in agent with the tools of real MCP servers."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from stagedoor.actors.server.config import load_config
from stagedoor.runtime.config import StartError
from tests.support.conversation import say, send, waiting
from tests.support.media import image
from tests.support.model import Failure, Reply, call
from tests.support.wire import eventually

NOTES = [sys.executable, "-P", str(Path(__file__).parents[1] / "support" / "notes_server.py")]
KEY = "key-0123456789abcdefghij"


def add(text):
    return call("mcp__notes__add", text=text)


def about(request):
    """Its name has a dot, which no provider takes."""
    (name,) = (name for name in request.tools if "about_me" in name)
    return Reply(calls=[call(name)])


async def test_a_call_is_held_and_then_runs_once(serve, model, root):
    config = (
        f'[mcp.notes]\ncommand = {json.dumps(NOTES)}\nenv = {{ TEAM = "blue" }}\n'
        'pass_env = ["NOTES_KEY", "STAGEDOOR_UNRELATED"]\n'
    )
    server = serve(
        model.config("anthropic") + config,
        env={"NOTES_KEY": KEY, "UNRELATED": "x", "STAGEDOOR_UNRELATED": "x"},
    )
    model.script(Reply(calls=[add("one"), add("two"), call("list_jobs")], reasoning="Hm."), Reply("ok"))
    async with server.connect() as wire:
        chat = await wire.chat(agent="model", mode="sandboxed")
        turn = await send(chat, "go")
        (first,) = await waiting(chat)
        assert first["command"] == 'mcp notes add {"text": "one"}'
        assert not (root / "notes.txt").exists()
        assert await chat.answer(first, note="fine") == "started"
        await wire.event("op_ended", op=first["op"])
        (second,) = await waiting(chat)
        await chat.answer(second, "reject", note="not that")
        await wire.event("op_ended", op=turn)
        kept, rejected, _ = results = model.requests[-1].results
        assert "kept one" in kept and "fine" in kept and "not that" in rejected

        model.script(Reply(calls=[add("three")]))
        turn = await send(chat, "again")
        await waiting(chat)
        assert model.requests[-1].results == results  # as stored
        await chat.call("chat.cancel")
        assert (await chat.outcome(turn))["status"] == "cancelled"
        assert (await chat.call("pending.list"))["pending"] == []
        assert (root / "notes.txt").read_text() == "one\n"

        await chat.call("chat.set_mode", mode="auto")
        model.script(about, Reply(calls=[call("run_shell", command="env")]))
        await say(chat, "who is it?")
        *_, told, environment = model.requests[-1].results
        assert "'NOTES_KEY': '[API key]'" in told and "blue" in told and "UNRELATED" not in told
        assert "NOTES_KEY" not in environment
        process = psutil.Process(int(told.split()[1]))
        await chat.call("chat.delete")
        await eventually(lambda: not process.is_running())


async def test_rules_allow_and_deny_a_servers_tools(serve, model, root):
    config = f'[mcp.notes]\ncommand = {json.dumps(NOTES)}\n[shell]\ndeny = ["mcp notes crash"]\n'
    model.script(Reply(calls=[add("one"), add("two"), call("mcp__notes__crash")]))
    async with serve(model.config() + config).connect() as wire:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "go")
        (pending,) = await waiting(chat)
        assert pending["suggested_rules"] == ["mcp notes add"]
        await chat.answer(pending, always=True)
        await chat.outcome(turn)
        assert (root / "notes.txt").read_text() == "one\ntwo\n"
        assert "`mcp notes crash` forbids" in model.requests[-1].results[-1]


async def test_a_call_too_large_to_be_shown_whole_is_not_run(serve, model, root):
    config = f"[mcp.notes]\ncommand = {json.dumps(NOTES)}\n[limits]\ncommand_bytes = 100\n"
    model.script(Reply(calls=[add("x" * 100)]), Reply("ok"))
    async with serve(model.config() + config).connect() as wire:
        assert (await say(await wire.chat(agent="model"), "go"))["status"] == "ok"
    assert "over 100 bytes" in model.requests[-1].results[0]
    assert not (root / "notes.txt").exists()


async def test_a_server_that_hangs_or_dies_costs_only_its_own_calls(serve, model, root):
    (root / "a.png").write_bytes(image())
    broken = [sys.executable, "-c", "raise SystemExit('no such database')"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = serve(
            model.config("responses")
            + f"[mcp.notes]\ncommand = {json.dumps(NOTES)}\ntimeout_seconds = 1\n"
            + f"[mcp.broken]\ncommand = {json.dumps(broken)}\n"
            + '[mcp.missing]\ncommand = ["./no-such-program"]\n'
            + f'[mcp.gone]\nurl = "http://127.0.0.1:{unused.getsockname()[1]}/mcp"\n'
            + '[mcp.silent]\ncommand = ["sleep", "100"]\nwait_seconds = 0.1\n'
        )
        calls = [call("mcp__notes__hang"), call("mcp__notes__add"), call("mcp__notes__picture", path="a.png")]
        model.script(Reply(calls=[*calls, call("mcp__notes__crash"), add("after the crash")]))
        async with server.connect() as wire:
            chat = await wire.chat(agent="model", mode="auto")
            assert (await say(chat, "go"))["status"] == "ok"
            hung, misused, _, crashed, added = model.requests[-1].results
            assert "in time" in hung and "text" in misused and "notes failed" in crashed
            assert added == "kept after the crash"
            assert model.requests[-1].media == [("image/png", image())]

            model.script(Reply(calls=[call("mcp__notes__hang")]))
            turn = await send(chat, "wait")
            await wire.until(lambda: wire.seen("op_started", tool="mcp__notes__hang")[1:])
            await chat.call("chat.cancel")
            assert (await chat.outcome(turn))["status"] == "cancelled"

            model.script(Failure(400, "Invalid schema for function 'mcp__notes__add'"))
            await wire.event("op_ended", op=(await say(chat, "go on"))["op"])
    assert ["mcp__notes__add" in each.tools for each in model.requests[-2:]] == [True, False]
    notices = [event["text"] for event in wire.seen("notice", kind="mcp")]
    causes = ["no such database", "no-such-program", "refused", "has not answered", "Invalid schema"]
    assert [cause in text for cause, text in zip(causes, notices, strict=True)] == [True] * 5
    assert "Traceback" not in server.log


async def test_a_server_is_reached_over_http_with_its_key(serve, model, tmp_path):
    with subprocess.Popen([*NOTES, "http"], stdout=subprocess.PIPE, cwd=tmp_path) as notes:
        try:
            config = f'[mcp.notes]\nurl = "http://127.0.0.1:{int(notes.stdout.readline())}/mcp"\n'
            config += (
                'api_key_env = "NOTES_KEY"\nheaders = { x-team = "blue", X-Api-Key = "a-second-long-key" }'
            )
            model.script(about, Reply("ok"))
            async with serve(model.config() + config, env={"NOTES_KEY": KEY}).connect() as wire:
                chat = await wire.chat(agent="model", mode="auto")
                await say(chat, "go")
                (told,) = model.requests[-1].results
                assert "Bearer [API key]" in told and "blue" in told and "second-long" not in told

                model.script(Reply(calls=[call("mcp__notes__crash"), add("too late")]))
                assert (await say(chat, "crash"))["status"] == "ok"
                assert ["notes failed" in text for text in model.requests[-1].results] == [False, True, True]
                assert (await say(chat, "go on"))["status"] == "ok"
                assert "mcp__notes__add" not in model.requests[-1].tools
        finally:
            notes.kill()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "either `command` or `url`"),
        ('command = "notes --fast"', "Expected `array`"),
        ('comand = ["notes"]', "did you mean `command`"),
        ('url = "localhost:3000"', "must start with http"),
        ('command = ["notes"]\nheaders = { a = "b" }', "go with a `url`"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, table, cause):
    (tmp_path / "config.toml").write_text(f"[mcp.notes]\n{table}")
    with pytest.raises(StartError, match=rf"\[mcp.notes\].*{cause}"):
        load_config(tmp_path / "config.toml", required=True)
