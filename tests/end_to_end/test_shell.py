"""Commands, over the wire and against the real server."""

import shutil
import signal
import subprocess

import psutil
import pytest
import trio

from tests.actors.shell.support import Sleepers
from tests.support.wire import eventually

NO_VIEW = '[view]\nkind = "none"\n'
QUICK_KILL = "[limits]\nkill_grace_seconds = 0.1\n"
with_and_without_a_view = pytest.mark.parametrize("view", ["", NO_VIEW], ids=["view", "no-view"])
needs_setsid = pytest.mark.skipif(not shutil.which("setsid"), reason="needs the setsid program")


def streamed(wire, op):
    return "".join(event["text"] for event in wire.seen("output", op=op))


def hiding(sleep):
    """Three sleepers: one deaf to TERM, one with a session of its own, and an orphan with no environment."""
    return f"echo so far; (trap '' TERM; exec {sleep}) & setsid {sleep} & (env -i setsid {sleep} &); wait"


@with_and_without_a_view
async def test_a_command_runs_in_the_root_and_ends_ok_whatever_its_code(serve, root, view):
    (root / "here.txt").write_text("found\n")
    async with serve(view).connect() as wire:
        chat = await wire.chat(mode="auto")
        outcome = await chat.tool("run_shell", command="cat here.txt; echo oops >&2; exit 137")
        assert (outcome["status"], outcome["exit_code"], outcome.get("signal")) == ("ok", 137, None)
        assert (outcome["stdout"], outcome["stderr"], outcome["truncated"]) == ("found\n", "oops\n", False)
        outcome = await chat.tool("run_shell", command="kill -9 $$")
        assert (outcome["status"], outcome.get("exit_code"), outcome["signal"]) == ("ok", None, 9)
        assert (await chat.tool("run_shell", command="true"))["exit_code"] == 0


@with_and_without_a_view
async def test_a_leftover_is_stopped_and_named(serve, view):
    sleep = Sleepers()
    async with serve(view).connect() as wire:
        outcome = await (await wire.chat(mode="auto")).tool("run_shell", command=f"{sleep} & echo hi")
        assert not sleep.left()
    assert (outcome["status"], outcome["stdout"]) == ("ok", "hi\n")
    assert "left 1 process" in outcome["text"] and "background" in outcome["text"]


async def test_nothing_waits_for_stdin_a_pager_or_an_editor(serve, root):
    git = "git -c user.name=a -c user.email=a@example.com"
    subprocess.run(f"git init -q && {git} commit -q --allow-empty -m first", shell=True, cwd=root, check=True)
    waiting = dict.fromkeys(["PAGER", "GIT_PAGER", "EDITOR", "GIT_EDITOR"], "sleep 100 #")
    async with serve(env=waiting).connect() as wire:
        chat = await wire.chat(mode="auto")
        assert (await chat.tool("run_shell", command="cat"))["exit_code"] == 0
        assert "first" in (await chat.tool("run_shell", command="git --paginate log"))["stdout"]
        outcome = await chat.tool("run_shell", command=f"{git} commit --allow-empty")
        assert outcome["exit_code"] == 1 and "empty commit message" in outcome["stderr"]


async def test_tokens_and_model_keys_are_not_in_the_environment(serve):
    agent = (
        '[agents.a]\nkind = "openai"\nbase_url = "http://127.0.0.1:1"\nmodel = "m"\napi_key_env = "MINE"\n'
    )
    secrets = {"MINE": "secret-1", "A_COPY": "secret-1", "ANTHROPIC_API_KEY": "secret-2"}
    server = serve(agent, env={**secrets, "STAGEDOOR_TOKEN": "secret-3", "HARMLESS": "kept"})
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        persons = await chat.outcome((await chat.call("input.send", text="$ env"))["op"])
        for outcome in (persons, await chat.tool("run_shell", command="env")):
            assert "HARMLESS=kept" in outcome["stdout"]
            assert not any(
                text in outcome["stdout"] for text in ("secret-", server.token, server.agent_token)
            )


@needs_setsid
@with_and_without_a_view
async def test_a_cancel_ends_the_tree_and_keeps_the_output(serve, view):
    sleep = Sleepers()
    async with serve(view + QUICK_KILL).connect() as wire:
        chat = await wire.chat(mode="auto")
        op = await chat.start("run_shell", command=hiding(sleep))
        await eventually(lambda: sleep.asleep() == 3)
        await wire.until(lambda: streamed(wire, op) == "so far\n")
        assert await chat.call("op.cancel", op=op) == {"state": "cancel_requested"}
        await chat.call("op.cancel", op=op)
        outcome = (await wire.event("op_ended", op=op))["outcome"]
        assert not sleep.left()
        assert (outcome["status"], outcome["stdout"]) == ("cancelled", "so far\n")
        assert len(wire.seen("cancel_requested", op=op)) == 1


async def test_a_timeout_counts_only_the_run_and_a_late_cancel_does_not_rename_it(serve):
    sleep = Sleepers()
    async with serve().connect() as wire:
        chat = await wire.chat()
        quick = await chat.stage("run_shell", command="echo in time", timeout_seconds=1)
        command = f"trap 'echo told; {sleep}' TERM; echo so far; {sleep} & wait"
        slow = await chat.stage("run_shell", command=command, timeout_seconds=1)
        assert await chat.answer(slow) == "started"
        await wire.until(lambda: "told" in streamed(wire, slow["op"]))
        await chat.call("op.cancel", op=slow["op"])
        outcome = await chat.outcome(slow["op"])
        assert not sleep.left()
        assert (outcome["status"], outcome["stdout"]) == ("timed_out", "so far\ntold\n")
        await chat.answer(quick)
        assert (await chat.outcome(quick["op"]))["status"] == "ok"


@needs_setsid
async def test_deleting_a_chat_ends_its_commands_and_jobs(serve):
    sleep = Sleepers()
    async with serve(QUICK_KILL).connect() as wire:
        chat = await wire.chat(mode="auto")
        await chat.tool("run_shell", command=hiding(sleep), background=True)
        await chat.start("run_shell", command=hiding(sleep))
        await chat.call("input.send", text=f"$ {hiding(sleep)}")
        await eventually(lambda: sleep.asleep() == 9)
        await chat.call("chat.delete")
        assert not sleep.left()


@needs_setsid
@pytest.mark.parametrize(
    ("signum", "status"),
    [(signal.SIGTERM, "cancelled"), (signal.SIGINT, "cancelled"), (signal.SIGKILL, "lost")],
)
async def test_no_process_outlives_the_server(serve, signum, status):
    sleep, server = Sleepers(), serve(QUICK_KILL)
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        ops = [
            (await chat.tool("run_shell", command=hiding(sleep), background=True))["job"],
            await chat.start("run_shell", command=hiding(sleep)),
            (await chat.call("input.send", text=f"$ {hiding(sleep)}"))["op"],
        ]
        await eventually(lambda: sleep.asleep() == 9)
        await trio.to_thread.run_sync(server.stop, signum)
    if signum == signal.SIGKILL:
        await eventually(lambda: not sleep.left())
    assert not sleep.left()
    server.start()
    async with server.connect() as wire:
        assert [(await wire.call("op.wait", chat=chat.id, op=op))["status"] for op in ops] == [status] * 3
    assert not sleep.left()


async def test_commands_past_the_limit_queue_fairly_and_untimed(serve):
    async with serve("[limits]\ncommands_at_once = 1\n").connect() as wire:
        busy, other = await wire.chat(mode="auto"), await wire.chat(mode="auto")
        blocker = await busy.start("run_shell", command=f"{Sleepers()}")
        await wire.event("op_running", op=blocker)
        # A person's commands take their place in line before the call returns.
        sent = [(chat, await chat.call("input.send", text="$ true")) for chat in [busy] * 4 + [other]]
        first, dropped, second, third, others = (result["op"] for _, result in sent)
        assert await busy.call("op.cancel", op=dropped) == {"state": "cancelled"}
        await busy.call("op.cancel", op=blocker)
        await wire.event("op_ended", op=third)
        assert [event["op"] for event in wire.seen("op_running")] == [blocker, first, others, second, third]


@pytest.mark.parametrize("flood", ["yes | head -c 200000000", "head -c 200000000 /dev/zero"])
async def test_a_flood_leaves_memory_state_and_events_bounded(server, flood):
    def state_bytes():
        return sum(file.stat().st_size for file in server.state.rglob("*") if file.is_file())

    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        await chat.tool("run_shell", command="true")
        process = psutil.Process(server.process.pid)
        memory, state = process.memory_info().rss, state_bytes()
        op = await chat.start("run_shell", command=f"echo first; {flood}; echo last")
        outcome = (await wire.event("op_ended", op=op))["outcome"]
        assert process.memory_info().rss - memory < 20_000_000
        assert state_bytes() - state < 10_000_000
    kept = outcome["stdout"]
    assert outcome["truncated"] and len(kept.encode()) <= 128 * 1024
    assert kept.startswith("first\n") and "bytes left out" in kept and kept.endswith("last\n")
    assert len(streamed(wire, op)) <= 1024 * 1024 and "Live output stops" in streamed(wire, op)


async def test_an_endless_flood_can_be_cancelled_and_other_chats_go_on(server):
    async with server.connect() as wire:
        chat, other = await wire.chat(mode="auto"), await wire.chat(mode="auto")
        op = await chat.start("run_shell", command="yes")
        await wire.event("output", op=op)
        assert (await other.tool("run_shell", command="echo fine"))["stdout"] == "fine\n"
        await chat.call("op.cancel", op=op)
        assert (await chat.outcome(op))["status"] == "cancelled"


async def test_bad_bytes_are_replaced_and_a_split_character_is_whole(serve, root):
    async with serve(NO_VIEW).connect() as wire:
        chat = await wire.chat(mode="auto")
        command = r"printf '\377\342\202'; until [ -e go ]; do sleep 0.01; done; printf '\254'"
        op = await chat.start("run_shell", command=command)
        await wire.event("output", op=op)
        (root / "go").touch()
        outcome = (await wire.event("op_ended", op=op))["outcome"]
        assert outcome["stdout"] == streamed(wire, op) == "\ufffd€"


async def test_a_job_is_listed_read_and_stopped(serve):
    sleep = Sleepers()
    async with serve("[limits]\njobs_per_chat = 1\ncommands_at_once = 1\n").connect() as wire:
        chat, other = await wire.chat(mode="auto"), await wire.chat(mode="auto")
        command = f"echo ready; {sleep}"
        job = (await chat.tool("run_shell", command=command, background=True))["job"]
        await wire.event("output", op=job)
        assert (await chat.tool("run_shell", command="true"))["status"] == "ok"
        assert (await chat.tool("run_shell", command="true", background=True))["code"] == "too_many_jobs"

        assert await chat.call("job.list") == {"jobs": [{"job": job, "command": command, "running": True}]}
        assert job in (await chat.tool("list_jobs"))["text"]
        assert (await chat.call("job.read", job=job))["stdout"] == "ready\n"
        assert "ready" in (await chat.tool("read_job", job=job))["text"]
        assert (await other.tool("stop_job", job=job))["code"] == "unknown_job"

        assert (await chat.tool("stop_job", job=job))["status"] == "ok"
        assert not sleep.left()
        assert (await chat.outcome(job))["status"] == "cancelled"
        assert await chat.call("job.list") == {"jobs": []}
        output = await chat.call("job.read", job=job)
        assert (output["running"], output["stdout"]) == (False, "ready\n")


async def test_a_job_outlives_its_connection_and_a_call_does_not(server):
    job_sleep, call_sleep = Sleepers(), Sleepers()
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        job = (await chat.tool("run_shell", command=f"{job_sleep}", background=True))["job"]
        op = await chat.start("run_shell", command=f"{call_sleep}")
        await eventually(lambda: job_sleep.asleep() and call_sleep.asleep())
    async with server.connect() as wire:
        assert (await wire.call("op.wait", chat=chat.id, op=op))["status"] == "cancelled"
        assert job_sleep.asleep() and not call_sleep.left()
        assert (await wire.call("job.stop", chat=chat.id, job=job))["status"] == "cancelled"
        assert not job_sleep.left()


async def test_a_held_command_is_shown_exactly_and_runs_only_when_accepted(serve, root):
    command = "echo  'a\u202eb\x1b[2J'\t>> out\n# and more"
    async with serve(NO_VIEW).connect() as wire:
        chat = await wire.chat()
        rejected, cancelled, accepted = [await chat.stage("run_shell", command=command) for _ in range(3)]
        assert (accepted["kind"], accepted["command"]) == ("command", command)
        assert await chat.answer(rejected, "reject", note="not now") == "rejected"
        assert "not now" in (await chat.outcome(rejected["op"]))["text"]
        assert await chat.call("op.cancel", op=cancelled["op"]) == {"state": "cancelled"}
        assert not (root / "out").exists()
        assert await chat.answer(accepted) == "started"
        await chat.outcome(accepted["op"])
        assert (root / "out").read_text() == "a\u202eb\x1b[2J\n"


async def test_rules_match_the_parsed_command(serve, root):
    (root / "f").write_text("a&&b\n")
    async with serve('[shell]\nallow = ["git log", "grep"]\ndeny = ["rm"]\n').connect() as wire:
        chat = await wire.chat()
        assert (await chat.tool("run_shell", command="grep 'a&&b' f"))["stdout"] == "a&&b\n"
        assert not wire.seen("pending_added")
        for command in ["git log && touch x", "git log $(touch x)", "git log > x", "X=1 git log"]:
            assert (await chat.stage("run_shell", command=command))["command"] == command
        for mode in ("supervised", "auto"):
            outcome = await (await wire.chat(mode=mode)).tool("run_shell", command="git log $(/bin/rm f)")
            assert (outcome["status"], outcome["code"]) == ("failed", "denied") and "`rm`" in outcome["text"]
    assert [file.name for file in root.iterdir()] == ["f"]


async def test_always_allow_is_stored_listed_and_removed(server):
    async with server.connect() as wire:
        chat = await wire.chat()
        pending = await chat.stage("run_shell", command="echo one | sh -c cat")
        assert pending["suggested_rules"] == ["echo", "sh -c cat $"]
        assert await chat.answer(pending, always=True) == "started"
        assert (await chat.tool("run_shell", command="echo two | sh -c cat"))["stdout"] == "two\n"
    server.stop()
    server.start()
    async with server.connect() as wire:
        chat = await wire.chat()
        assert (await chat.tool("run_shell", command="echo three"))["stdout"] == "three\n"
        await chat.stage("run_shell", command="sh -c true")
        rules = {rule["pattern"]: rule["id"] for rule in (await wire.call("rule.list"))["rules"]}
        assert rules.keys() == {"echo", "sh -c cat $"}
        await wire.call("rule.remove", id=rules["echo"])
        await chat.stage("run_shell", command="echo four")


def test_a_bad_rule_in_the_config_stops_the_start(serve):
    with pytest.raises(AssertionError, match=r"`git \*` has a `\*`"):
        serve('[shell]\nallow = ["git *"]\n')


async def test_bad_commands_fail_clearly_and_are_never_held(server):
    async with server.connect() as wire:
        chat = await wire.chat()
        for args, code in [
            ({"command": " \n"}, "empty_command"),
            ({"command": "echo a\0b"}, "bad_command"),
            ({"command": "echo " + "é" * 60_000}, "too_large"),
            ({"command": "true", "timeout_seconds": 1e9}, "too_large"),
        ]:
            outcome = await chat.tool("run_shell", **args)
            assert (outcome["status"], outcome["code"]) == ("failed", code)
        assert not wire.seen("pending_added")
        largest = await (await wire.chat(mode="auto")).tool(
            "run_shell", command=": " + "x" * (100 * 1024 - 2)
        )
        assert largest["exit_code"] == 0


@with_and_without_a_view
async def test_a_missing_folder_is_named(serve, root, view):
    async with serve(view).connect() as wire:
        chat = await wire.chat(mode="auto")
        root.rmdir()
        outcome = await chat.tool("run_shell", command="true")
        assert outcome["status"] == "failed" and str(root) in outcome["text"]
