"""Operations and chats from start to end: repeats, cancels, listings, deletion, restarts."""

import signal

import pytest
import trio

from tests.support.wire import Chat, eventually

WRITE = {"op": "w", "tool": "write_file", "args": {"path": "a", "content": "x"}}


async def test_a_repeated_op_never_runs_twice_also_after_a_restart(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        calls = [await wire.send("tool.call", chat=chat.id, **WRITE) for _ in range(2)]
        assert (
            await chat.refusal("tool.call", **{**WRITE, "args": {"path": "b", "content": "x"}}) == "op_reused"
        )
        await chat.answer((await wire.event("pending_added"))["pending"])
        first, second = [await wire.result(call) for call in calls]
        assert first == second
        assert len(wire.seen("op_started")) == 1
    (root / "a").unlink()
    server.kill()
    server.start()
    async with server.connect(binary=True) as wire:
        chat = Chat(wire, chat.id)
        assert await chat.call("tool.call", **{**WRITE, "args": {"content": "x", "path": "a"}}) == first
        assert await chat.refusal("tool.call", **{**WRITE, "tool": "delete_file"}) == "op_reused"
        assert await chat.call("op.cancel", op="w") == {"state": "ended"}
    assert not (root / "a").exists()


async def test_unknown_and_blank_names(server):
    async with server.connect() as wire:
        chat = await wire.chat()
        assert await wire.refusal("chat.watch", chat="nope") == "unknown_chat"
        assert await wire.refusal("chat.watch", chat="") == "blank_id"
        assert await wire.refusal("chat.create", workspace="nope") == "unknown_workspace"
        assert await wire.refusal("chat.create", agent="nope") == "unknown_agent"
        assert await chat.refusal("op.wait", op="nope") == "unknown_op"
        assert await chat.refusal("op.cancel", op="nope") == "unknown_op"
        assert await chat.refusal("tool.call", **{**WRITE, "op": " "}) == "blank_id"
        assert await chat.refusal("tool.call", **{**WRITE, "op": "x" * 201}) == "too_large"
        assert await chat.refusal("input.send", text="hello") == "no_agent"
        assert (await chat.tool("nope"))["code"] == "unknown_tool"
        outcome = await chat.tool("read_file", path="a", offset="1")
        assert outcome["code"] == "bad_arguments"
        assert "offset" in outcome["text"]


async def test_a_held_write_is_withdrawn_by_a_cancel_and_by_a_disconnect(server, root):
    async with server.connect() as ui:
        chat = await ui.chat()
        pending = await chat.stage("write_file", path="a", content="x")
        assert await chat.call("op.cancel", op=pending["op"]) == {"state": "cancelled"}
        async with server.connect() as agent:
            await agent.send("tool.call", chat=chat.id, **WRITE)
            await ui.until(lambda: chat.offered("w"))
        assert (await chat.outcome("w"))["status"] == "cancelled"
        assert [event["resolution"] for event in ui.seen("pending_resolved")] == ["withdrawn"] * 2
        assert not ui.seen("cancel_requested")
    assert list(root.iterdir()) == []


async def test_answers_and_cancels_pass_a_connection_that_is_full_of_waiting_calls(serve):
    server = serve("[limits]\ncalls_in_flight = 3")
    async with server.connect() as wire:
        chat = await wire.chat()
        staged = [await chat.stage("write_file", path=f"f{n}", content="x") for n in range(3)]
        assert await chat.refusal("tool.call", **WRITE) == "overloaded"
        assert await chat.answer(staged[0]) == "applied"
        await chat.stage("write_file", path="again", content="x")
        await chat.call("chat.cancel")
        assert (await chat.call("pending.list"))["pending"] == []


async def test_listing_renaming_and_deleting(server):
    async with server.connect() as wire:
        await wire.call("chats.watch")
        await wire.call("inbox.watch")
        chats = [await wire.chat(title=f"chat {n}") for n in range(3)]
        pending = await chats[0].stage("write_file", path="a", content="x")
        await chats[1].call("chat.rename", title="renamed")
        page = await wire.call("chat.list", limit=2)
        listed = page["chats"] + (await wire.call("chat.list", cursor=page["next"]))["chats"]
        assert [(each["title"], each["status"], each["pending_count"]) for each in listed] == [
            ("chat 2", "idle", 0),
            ("renamed", "idle", 0),
            ("chat 0", "waiting", 1),
        ]
        assert await chats[0].call("chat.delete") == {}
        assert wire.seen("op_ended", op=pending["op"])[0]["outcome"]["status"] == "cancelled"
        assert wire.events[-1]["type"] == "chat_deleted"
        assert await chats[0].refusal("chat.watch") == "unknown_chat"
        assert (await wire.call("inbox.watch"))["pending"] == []
        assert len((await wire.call("chat.list"))["chats"]) == 2
        await wire.until(lambda: wire.notifications[-1]["params"].get("deleted") == [chats[0].id])
        changed = [each for note in wire.notifications for each in note["params"].get("changed", [])]
        assert "renamed" in [each["title"] for each in changed]


async def test_an_idle_chat_leaves_memory_and_comes_back_whole(serve, root):
    server = serve("[limits]\nchat_idle_seconds = 0.05")
    (root / "f").write_text("a\n")
    async with server.connect() as wire:
        idle, waiting = await wire.chat(), await wire.chat()
        await idle.tool("read_file", path="f")
        pending = await waiting.stage("write_file", path="w", content="x")
        with trio.fail_after(30):
            while (await wire.call("server.status"))["gauges"]["live_chats"] > 1:
                await trio.sleep(0.01)
        assert await idle.answer(await idle.stage("write_file", path="f", content="b\n")) == "applied"
        assert await waiting.answer(pending) == "applied"
        assert [event["seq"] for event in wire.events if event["chat"] == idle.id] == [1, 2, 3, 4, 5, 6]


async def test_after_a_kill_what_was_held_is_lost_and_still_readable(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        write = await chat.stage("write_file", path="a", content="precious\n")
        command = await chat.stage("run_shell", command="touch b")
        before = list(wire.events)
        server.kill()
    server.start()
    async with server.connect() as wire:
        chat = Chat(wire, chat.id)
        assert (await wire.call("chat.list"))["chats"][0]["status"] == "idle"
        snapshot = await chat.call("chat.watch", after=0)
        await wire.until(lambda: len(wire.events) == snapshot["seq"])
        assert wire.events[: len(before)] == before
        assert [event["resolution"] for event in wire.seen("pending_resolved")] == ["expired"] * 2
        assert [event["outcome"]["status"] for event in wire.seen("op_ended")] == ["lost"] * 2
        assert (await chat.call("pending.get", id=write["id"]))["new_text"] == "precious\n"
        assert (await chat.call("pending.get", id=command["id"]))["command"] == "touch b"
        assert await chat.refusal("pending.resolve", id=write["id"], action="accept") == "unknown_pending"
    assert list(root.iterdir()) == []


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM])
async def test_at_shutdown_every_caller_gets_its_outcome_first(server, signum):
    async with server.connect() as wire:
        chat = await wire.chat()
        call = await wire.send("tool.call", chat=chat.id, **WRITE)
        command = (await chat.call("input.send", text="$ echo up; sleep 60"))["op"]
        await wire.event("output", op=command)
        await wire.event("pending_added")
        server.process.send_signal(signum)
        assert (await wire.result(call))["status"] == "cancelled"
        outcome = (await wire.event("op_ended", op=command))["outcome"]
        assert (outcome["status"], outcome["stdout"]) == ("cancelled", "up\n")
    assert server.process.wait(30) == 0
    assert not (server.state / "server.json").exists()
    assert "Traceback" not in server.log


async def test_a_further_signal_ends_a_stop_that_hangs(serve):
    server = serve("[limits]\nkill_grace_seconds = 15")
    async with server.connect() as wire:
        chat = await wire.chat()
        command = (await chat.call("input.send", text="$ trap '' TERM; echo up; sleep 30"))["op"]
        await wire.event("output", op=command)
        await eventually(lambda: server.process.terminate() or server.process.poll() is not None)
    assert server.process.returncode == 1
    server.start()
    async with server.connect() as wire:
        assert (await wire.call("op.wait", chat=chat.id, op=command))["status"] == "lost"


async def test_a_chat_keeps_to_its_folder_when_another_has_the_same_name(serve, root, tmp_path):
    (twin := tmp_path / "other" / root.name).mkdir(parents=True)
    server = serve(roots=[root, twin])
    async with server.connect() as wire:
        names = [each["name"] for each in (await wire.call("server.info"))["workspaces"]]
        assert names == [f"{tmp_path.name}/project", "other/project"]
        chat = await wire.chat(mode="auto")
    server.stop()
    server.roots = [twin]
    server.start()
    async with server.connect() as wire:
        assert (await wire.call("tool.call", chat=chat.id, **WRITE))["code"] == "unknown_workspace"
    assert list(twin.iterdir()) == []
