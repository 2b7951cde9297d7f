import json
import math
import signal
import sys
from functools import partial
from pathlib import Path

import pytest
import trio
from msgspec import Raw, msgpack

from stagedoor.protocol import events
from stagedoor.protocol.commands.chats import ChatCreate, ChatDelete, ChatList, ChatRename
from stagedoor.protocol.commands.conversation import InputSend
from stagedoor.protocol.commands.operations import OpWait, ToolCall
from stagedoor.protocol.commands.review import PendingGet, PendingResolve
from stagedoor.protocol.commands.server import TokenRotate
from stagedoor.ui.client import ConnectionFailed, HistoryGone, OutcomeUnknown, RpcError, connect
from stagedoor.ui.folders import default_state
from tests.support.wire import eventually
from tests.ui.helpers import open_relay, stage_edit


async def new_chat(client, **options):
    return (await client.call(ChatCreate(**options))).chat


async def take(feed, count=1):
    with trio.fail_after(30):
        return [await anext(feed) for _ in range(count)]


async def rename(chat, titles):
    for title in titles:
        await chat.call("chat.rename", title=str(title))


async def test_calls_give_typed_results_and_named_errors(server, root):
    content = "x" * 99 + "\n"
    async with connect(state=server.state, name="robot") as client, trio.open_nursery() as nursery:
        assert client.server.workspaces[0].name == "project"
        with pytest.raises(RpcError) as refusal:
            await client.call(OpWait(chat="nowhere", op="a"))
        assert refusal.value.code == "unknown_chat"
        chat = await new_chat(client, title="half a pair: \ud800")
        async with client.watch_chat(chat) as feed:
            assert feed.snapshot.info.title == "half a pair: \ufffd"
            args = {"path": "big", "content": content * 40_000}
            nursery.start_soon(client.call, ToolCall(chat=chat, op="a", tool="write_file", args=args))
            _, added = await take(feed, 2)
            assert (await client.call(PendingGet(chat=chat, id=added.pending.id))).new_text == args["content"]
            await client.call(PendingResolve(chat=chat, id=added.pending.id, action="accept"))
            resolved, ended = await take(feed, 2)
    assert "robot" in resolved.by and ended.outcome.status == "ok"
    assert (root / "big").stat().st_size == 4_000_000


async def test_what_cannot_be_sent_is_refused_and_the_connection_stays(serve):
    server = serve("[limits]\nframe_bytes = 10000")
    async with open_relay(server) as relay, connect(url=relay.url, token=server.token) as client:
        for value, code in (("x" * 20_000, "too_large"), (2**70, "invalid_params")):
            with pytest.raises(RpcError) as refusal:
                await client.call(ToolCall(chat="c", op="a", tool="write_file", args={"content": value}))
            assert refusal.value.code == code
        assert (await client.call(ChatList())).chats == []
        assert relay.connections == 1


async def test_a_first_connection_that_fails_names_the_cause(server, tmp_path):
    async def cause(**options):
        with pytest.raises(ConnectionFailed) as failure:
            async with connect(**options):
                pass
        return str(failure.value)

    assert "refused the token" in await cause(url=server.url, token="wrong")
    assert "the token is empty" in await cause(url=server.url, token="a\r\nb")
    assert "URL is not usable" in await cause(url="127.0.0.1", token="t")
    assert "no server runs" in await cause(state=tmp_path)
    (tmp_path / "server.json").write_text("{")
    assert "damaged" in await cause(state=tmp_path)
    async with open_relay(server) as relay:
        relay.down = True
        assert "hung up" in await cause(url=relay.url, token=server.token)
    server.kill()
    assert "no server runs" in await cause(state=server.state)


async def test_an_error_of_the_body_comes_out_bare_and_a_closed_client_says_so(server):
    with pytest.raises(KeyError):
        async with connect(url=server.http, token=server.token) as client:
            raise KeyError
    with pytest.raises(ConnectionFailed, match="closed"):
        await client.call(ChatList())


async def test_closing_does_not_wait_for_a_reply(server, monkeypatch):
    monkeypatch.setattr("stagedoor.ui.client.connection.CLOSE_SECONDS", math.inf)
    with trio.fail_after(30):
        async with open_relay(server) as relay, connect(url=relay.url, token=server.token) as client:
            relay.lose_replies()
    assert not client.connected


async def test_a_chat_feed_has_no_gap_and_no_repeat_across_cuts(server):
    async with (
        server.connect() as wire,
        open_relay(server) as relay,
        connect(url=relay.url, token=server.token) as client,
    ):
        chat = await wire.chat()
        await rename(chat, range(3))
        async with (
            client.watch_chat(chat.id, after=1) as late,
            client.watch_chat(chat.id, after=0) as whole,
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(rename, chat, range(3, 200))
            seen = []
            for _ in range(10):
                seen += await take(whole, 20)
                relay.cut()
            assert [event.title for event in seen] == [str(number) for number in range(200)]
            assert [event.seq for event in await take(late, 199)] == list(range(2, 201))
        assert relay.connections > 1


async def test_a_slow_reader_costs_bounded_memory_and_loses_nothing(server, monkeypatch):
    monkeypatch.setattr("stagedoor.ui.client.chat_feed.BUFFER_BYTES", 500)
    async with connect(state=server.state) as client:
        chat = await new_chat(client)
        async with client.watch_chat(chat) as feed:
            for number in range(100):
                await client.call(ChatRename(chat=chat, title=str(number)))
            assert feed._live_bytes < 1000
            assert [event.title for event in await take(feed, 100)] == [str(number) for number in range(100)]


async def test_feeds_follow_a_killed_server_to_its_new_port(server):
    async with connect(state=server.state) as client:
        chat = await new_chat(client)
        async with (
            client.watch_chat(chat) as feed,
            client.watch_inbox() as inbox,
            trio.open_nursery() as nursery,
        ):
            write = ToolCall(chat=chat, op="a", tool="write_file", args={"path": "a", "content": "a"})
            outcomes = []

            async def call():
                outcomes.append(await client.call(write))

            nursery.start_soon(call)
            (change,) = await take(inbox)
            server.kill()
            await eventually(lambda: not client.connected)
            server.port = 0
            server.start()
            story = await take(feed, 4)
            assert (await take(inbox))[0].removed == change.added
    assert [event.seq for event in story] == [1, 2, 3, 4]
    assert story[2].resolution == "expired"
    assert story[3].outcome.status == outcomes[0].status == "lost"


async def test_the_inbox_tells_each_change_once_across_an_outage(server):
    async with (
        server.connect() as wire,
        open_relay(server) as relay,
        connect(url=relay.url, token=server.token) as client,
    ):
        chat = await wire.chat()
        a, b = [await chat.stage("write_file", path=name, content="x") for name in "ab"]
        async with client.watch_inbox() as inbox, client.watch_chat(chat.id, after=0) as feed:
            assert list(inbox.pending) == [a["id"], b["id"]]
            relay.down = True
            relay.cut()
            await chat.answer(a)
            c = await chat.stage("write_file", path="c", content="x")
            relay.down = False
            (change,) = await take(inbox)
            assert ([it.path for it in change.added], [it.path for it in change.removed]) == (["c"], ["a"])
            assert [event.seq for event in await take(feed, 8)] == list(range(1, 9))
            await chat.answer(b, "reject")
            (change,) = await take(inbox)
            assert (change.added, [it.path for it in change.removed]) == ([], ["b"])
            assert list(inbox.pending) == [c["id"]]


async def test_the_chat_list_holds_every_page_and_notices_what_it_missed(serve):
    server = serve("[limits]\npage_items = 2")
    async with (
        server.connect() as wire,
        open_relay(server) as relay,
        connect(url=relay.url, token=server.token) as client,
    ):
        chats = [await wire.chat() for _ in range(5)]
        async with client.watch_chats() as listed, client.watch_chat(chats[1].id) as doomed:
            assert set(listed.chats) == {chat.id for chat in chats}
            await rename(chats[0], ["live"])
            assert [info.title for info in (await take(listed))[0].changed] == ["live"]
            relay.down = True
            relay.cut()
            await chats[1].call("chat.delete")
            await rename(chats[2], ["missed"])
            relay.down = False
            (change,) = await take(listed)
            assert ([info.title for info in change.changed], change.deleted) == (["missed"], [chats[1].id])
            assert [type(event) async for event in doomed] == [events.ChatDeleted]


async def test_a_feed_ends_with_its_chat_and_reports_a_start_that_is_not_there(server):
    async with connect(state=server.state) as client:
        chat = await new_chat(client)
        async with client.watch_chat(chat, after=99) as feed:
            (gone,) = await take(feed)
            assert isinstance(gone, HistoryGone) and gone.snapshot.seq == 0
            await client.call(ChatDelete(chat=chat))
            assert [type(event) async for event in feed] == [events.ChatDeleted]


async def test_history_that_retention_removed_gives_a_fresh_snapshot(serve):
    server = serve("[limits]\nretention_days = 0.000001\nretention_check_seconds = 0.05")
    async with server.connect() as wire, connect(state=server.state) as client:
        chat = await wire.chat()
        await rename(chat, range(5))
        with trio.fail_after(30):
            while (await chat.call("chat.events", before=2))["events"]:
                await trio.sleep(0.02)
        async with client.watch_chat(chat.id, after=0) as feed:
            (gone,) = await take(feed)
            assert (gone.snapshot.seq, gone.snapshot.info.title) == (5, "4")
            await rename(chat, ["next"])
            assert (await take(feed))[0].seq == 6


async def test_a_call_that_is_not_safe_to_repeat_is_not_repeated(server):
    async with (
        server.connect() as wire,
        open_relay(server) as relay,
        connect(url=relay.url, token=server.token) as client,
        trio.open_nursery() as nursery,
    ):

        async def cut_once_done():
            while not (await wire.call("chat.list"))["chats"]:
                await trio.sleep(0.01)
            relay.cut()

        relay.lose_replies()
        nursery.start_soon(cut_once_done)
        with pytest.raises(OutcomeUnknown, match=r"outcome unknown.*chat\.create"):
            await new_chat(client)
        assert len((await client.call(ChatList())).chats) == 1


async def test_a_message_with_an_id_is_sent_again_and_runs_once(server, root):
    async with (
        open_relay(server) as relay,
        connect(url=relay.url, token=server.token) as client,
        trio.open_nursery() as nursery,
    ):

        async def cut_once_done():
            await eventually((root / "ran").exists)
            relay.cut()

        chat = await new_chat(client)
        relay.lose_replies()
        nursery.start_soon(cut_once_done)
        sent = await client.call(InputSend(chat=chat, text="$ echo once >> ran", id="mine"))
        await client.call(OpWait(chat=chat, op=sent.op))
    assert (root / "ran").read_text() == "once\n"


async def test_keepalive_finds_a_connection_that_went_silent(serve):
    server = serve("[limits]\nkeepalive_seconds = 0.5")
    async with open_relay(server) as relay, connect(url=relay.url, token=server.token) as client:
        relay.lose_replies()
        with trio.fail_after(30):
            assert (await client.call(ChatList())).chats == []
        assert relay.connections > 1


async def test_after_a_rotation_only_clients_that_can_know_the_token_go_on(server):
    async with (
        open_relay(server) as relay,
        connect(url=relay.url, token=server.token) as rotating,
        connect(state=server.state) as local,
        connect(url=server.url, token=server.token) as remote,
        remote.watch_inbox() as inbox,
    ):
        tokens = await rotating.call(TokenRotate())
        with pytest.raises(ConnectionFailed, match="refused the token"):
            await take(inbox)
        assert json.loads((server.state / "server.json").read_text())["token"] == tokens.token
        relay.cut()
        assert await rotating.call(ChatList()) == await local.call(ChatList())


async def test_a_client_gives_up_after_its_time(server):
    async with connect(state=server.state, reconnect_seconds=0.2) as client, client.watch_inbox() as inbox:
        await trio.to_thread.run_sync(server.stop, signal.SIGTERM)
        with pytest.raises(ConnectionFailed):
            await take(inbox)


async def test_events_and_fields_of_a_newer_server_do_no_harm(server):
    async with connect(state=server.state) as client:
        chat = await new_chat(client)
        async with client.watch_chat(chat) as feed:
            newer = [
                {"chat": chat, "seq": 1, "type": "weather"},
                {"chat": chat, "seq": 2, "type": "op_running", "op": "a", "colour": "blue"},
            ]
            client._connection._dispatch("gossip", Raw(msgpack.encode({})))
            client._connection._dispatch("events", Raw(msgpack.encode({"events": newer})))
            assert await take(feed) == [events.OpRunning(chat=chat, seq=2, op="a")]


async def test_the_example_in_the_manual_works(server, root):
    default_state().parent.mkdir(parents=True, exist_ok=True)
    default_state().symlink_to(server.state)
    manual = (Path(__file__).parents[2] / "docs" / "client.md").read_text()
    example = manual.split("```python\n")[1].split("```")[0]
    async with server.connect() as wire, trio.open_nursery() as nursery:
        await nursery.start(partial(trio.run_process, [sys.executable, "-c", example], check=False))
        chat = await wire.chat()
        await stage_edit(chat, root, "notes.txt")
        assert (await chat.outcome((await stage_edit(chat, root, "notes.md"))["op"]))["status"] == "ok"
        assert [pending["path"] for pending in (await chat.call("pending.list"))["pending"]] == ["notes.txt"]
        nursery.cancel_scope.cancel()
