"""Permissions and terminals."""

import itertools
import json
import os

import pytest

from tests.support.conversation import send, streamed, waiting

RULES = '[shell]\nallow = ["echo"]\ndeny = ["touch"]'


def outcomes(chat, tool):
    ops = [event["op"] for event in chat.wire.seen("op_started", tool=tool)]
    return [chat.wire.seen("op_ended", op=op)[0]["outcome"] for op in ops]


async def play(stage, chat, *steps):
    return (await chat.wire.event("op_ended", op=await stage.start(chat, *steps)))["outcome"]


async def test_its_own_commands_follow_the_mode_and_the_rules(stage, root):
    async with stage.chat(RULES) as chat:
        turn = await stage.start(chat, ["shell", "printf hi | tee a; exit 3"])
        (command,) = await waiting(chat)
        assert command["command"] == "printf hi | tee a; exit 3"
        assert not chat.wire.seen("op_running")
        assert await chat.answer(command) == "started"
        (change,) = await waiting(chat)
        assert change["op"] == command["op"] and os.listdir(root) == []
        await chat.answer(change)
        await chat.outcome(turn)
        outcome = await chat.outcome(command["op"])
        assert (outcome["status"], outcome["exit_code"], outcome["stdout"]) == ("ok", 3, "hi")
        assert outcome["changes"] == [change["id"]]

        await play(stage, chat, ["shell", "echo yes"], ["shell", "touch b"])
        allowed, denied = outcomes(chat, "run_shell")[1:]
        assert (allowed["stdout"], denied["code"]) == ("yes\n", "denied")

        await chat.call("chat.set_mode", mode="sandboxed")
        turn = await stage.start(chat, ["shell", "rm a"])
        (command,) = await waiting(chat)
        assert "with the network" in command["remarks"][0]
        assert "cannot be cut off" in chat.wire.seen("notice", op=turn)[-1]["text"]
        await chat.answer(command, "reject")
        await chat.outcome(turn)
        assert (await chat.outcome(command["op"]))["status"] == "rejected"
        assert "forbids this command" in stage.told()[-1]

        await chat.call("chat.set_mode", mode="auto")
        await play(stage, chat, ["shell", "mv a c"])
        assert os.listdir(root) == ["c"] and len(chat.wire.seen("pending_added")) == 3


async def test_a_command_that_it_runs_unasked_is_shown_with_its_output(stage):
    def update(type="tool_call_update", **fields):
        return ["update", {"sessionUpdate": type, "toolCallId": "one", **fields}]

    def piece(text):
        return update(_meta={"terminal_output_delta": {"data": text}})

    command = {"command": ["/bin/bash", "-lc", "make all"]}
    async with stage.chat() as chat:
        turn = await stage.start(
            chat,
            update("tool_call", title="Make", kind="execute", status="in_progress", rawInput=command),
            piece("one\n"),
            ["until_file", "go"],
            piece("two\n"),
            update(status="failed", _meta={"terminal_exit": {"exit_code": 2}}),
        )
        op = (await chat.wire.event("output", stream="stdout", text="one\n"))["op"]
        assert chat.wire.seen("op_started", op=op, args={"command": "make all"})
        (stage.notes / "go").touch()
        outcome = await chat.outcome(op)
        assert (outcome["status"], outcome["exit_code"], outcome["stdout"]) == ("ok", 2, "one\ntwo\n")
        assert (await chat.outcome(turn))["status"] == "ok"


async def test_other_permissions(stage, root):
    (root / "plain").write_text("AGE-SECRET-KEY-1" + "Q" * 58)
    async with stage.chat() as chat:
        await play(stage, chat, *(["use", "read", {"path": path}] for path in ("a", ".env", "plain")))
        assert [each.get("code") for each in outcomes(chat, "read_file")] == [None, "secret", "secret"]

        for step in (["use", "fetch", {"url": "a page"}], ["use", "edit", {"path": "../a page"}]):
            turn = await stage.start(chat, step)
            (pending,) = await waiting(chat)
            assert "a page" in pending["command"] and "suggested_rules" not in pending
            assert (await chat.call("op.cancel", op=pending["op"]))["state"] == "cancelled"
            assert (await chat.outcome(turn))["status"] == "ok"


async def test_a_path_that_only_seems_to_be_in_the_workspace_is_asked_about(stage, root, tmp_path):
    (tmp_path / "far").mkdir()
    (root / "link").symlink_to(tmp_path / "far")
    async with stage.chat() as chat:
        for kind, path in itertools.product(("read", "search", "edit"), ("link/a", "~/a")):
            turn = await stage.start(chat, ["use", kind, {"path": path}])
            await chat.wire.until(lambda turn=turn: chat.wire.seen("op_started", parent=turn))
            op = chat.wire.seen("op_started", parent=turn)[0]["op"]
            await chat.wire.until(lambda op=op: chat.offered(op) or chat.wire.seen("op_ended", op=op))
            (pending,) = chat.offered(op)
            assert "outside the workspace" in pending["remarks"][-1]
            await chat.answer(pending, "reject")
            await chat.outcome(turn)


async def test_terminals_are_ordinary_commands(stage, root):
    (root / "sub").mkdir()
    params = {"command": "sh", "args": ["-c", "echo $WORD | tee a"], "cwd": str(root / "sub")}
    params["env"] = [{"name": "WORD", "value": "it's"}]
    async with stage.chat() as chat:
        turn = await stage.start(chat, ["terminal", params], ["show", "sub/a"])
        (command,) = await waiting(chat)
        assert command["command"].splitlines()[::2] == ["cd ./sub || exit", "echo $WORD | tee a"]
        assert await chat.answer(command) == "started"
        await chat.answer((await waiting(chat))[0], text="amended")
        answer, seen = (await chat.outcome(turn))["text"].split("\n")
        assert json.loads(answer)["output"].startswith("it's\n") and "amended" in answer
        assert json.loads(answer)["exitStatus"]["exitCode"] == 0
        assert seen == "amended" == (root / "sub" / "a").read_text()

        endless = {"command": "touch half; echo ready; sleep 613"}
        turn = await stage.start(chat, ["terminal", endless, True, "ready"])
        await chat.answer((await waiting(chat))[0])
        assert json.loads((await chat.outcome(turn))["text"])["exitStatus"]["signal"] == "SIGTERM"
        assert len(chat.wire.seen("pending_added")) == 3
        assert not stage.processes("613") and os.listdir(root) == ["sub"]

        turn = await stage.start(chat, ["terminal", {"command": "false"}])
        await chat.answer((await waiting(chat))[0], "reject", note="Why?")
        assert "Why?" in (await chat.outcome(turn))["text"]


async def test_a_sandboxed_terminal_has_no_network_and_the_agent_is_confined(stage, tmp_path):
    async with stage.chat(mode="sandboxed") as chat:
        if not (await chat.wire.call("server.info"))["protection"]["confined"]:
            pytest.skip("this machine has no overlay")
        knock = f"(exec 3<>/dev/tcp/127.0.0.1/{stage.server.port}) 2>/dev/null"
        outcome = await stage.play(chat, ["terminal", {"command": knock}])
        assert json.loads(outcome["text"])["exitStatus"]["exitCode"] == 1

        await chat.call("chat.set_mode", mode="auto")
        await play(stage, chat, ["shell", f"touch {tmp_path}/escaped; ls {stage.server.state}"])
        assert outcomes(chat, "run_shell")[-1]["stdout"] == "" and not (tmp_path / "escaped").exists()


async def test_it_gets_its_own_key_and_no_other(stage):
    env = {"ITS_KEY": "its-own-long-key", "OPENAI_API_KEY": "another", "STAGEDOOR_TOKEN": "t" * 40}
    async with stage.chat(extra='pass_env = ["ITS_KEY", "STAGEDOOR_TOKEN"]', mode="auto", env=env) as chat:
        command = 'echo "$ITS_KEY,$OPENAI_API_KEY,$STAGEDOOR_TOKEN"'
        await play(stage, chat, ["shell", command], ["terminal", {"command": f"{command} "}])
        assert [each["stdout"] for each in outcomes(chat, "run_shell")] == ["[API key],,\n", ",,\n"]


async def test_its_key_is_caught_in_pieces_and_in_a_question(stage):
    key = "its-own-long-key"

    def escaped(*step):
        """As a prompt that does not itself hold the key."""
        return json.dumps([step]).replace("own", "\\u006fwn")

    call = {"toolCallId": "one", "kind": "execute", "rawInput": {"command": f"login {key}"}}
    question = {"toolCall": call, "options": [{"optionId": "yes", "kind": "allow_once"}]}
    async with stage.chat(extra='pass_env = ["ITS_KEY"]', env={"ITS_KEY": key}) as chat:
        outcome = await play(stage, chat, ["say", f"a {key[:6]}"], ["say", f"{key[6:]} b {key[:3]}"])
        assert outcome["text"] == streamed(chat) == "a [API key] b its"

        turn = await send(chat, escaped("ask", "session/request_permission", question))
        (pending,) = await waiting(chat)
        await chat.answer(pending, "reject")
        await chat.outcome(turn)
        assert pending["command"] == "login [API key]" and key not in str(chat.wire.events)
