"""Snapshots, replay and stalled UIs."""

import json

import trio
from trio_websocket import ConnectionClosed, open_websocket_url

from tests.support.wire import Chat


async def test_watchers_that_join_a_busy_chat_see_no_gap_and_no_repeat(server):
    async with server.connect() as writer:
        chat = await writer.chat(mode="auto")

        async def join(after, binary):
            await writer.until(lambda: len(writer.events) > (after or 30))
            async with server.connect(binary=binary) as ui:
                await ui.call("inbox.watch")
                snapshot = await ui.call("chat.watch", chat=chat.id, after=after)
                start = snapshot["seq"] if after is None else after
                await ui.until(lambda: start + len(ui.events) >= 401)
                await writer.until(lambda: len(writer.events) == 401)
                assert ui.events == writer.events[start:]

        async with trio.open_nursery() as nursery:
            for after in (None, 0, 7, 100, 250):
                nursery.start_soon(join, after, after == 7)
            for n in range(200):
                await chat.tool("write_file", path=f"f{n}", content="é")
            await chat.call("chat.rename", title="done")
        assert [event["seq"] for event in writer.events] == list(range(1, 402))


async def test_unwatching_paging_and_a_position_that_does_not_exist(server):
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.call("chat.rename", title="0")
        await chat.call("chat.unwatch")
        for n in range(1, 5):
            await chat.call("chat.rename", title=f"{n}")
        assert len(wire.events) == 1
        for params, seqs, more in [
            ({"limit": 2}, [4, 5], True),
            ({"before": 3}, [1, 2], False),
            ({"after": 1, "limit": 2}, [2, 3], True),
            ({"after": 3}, [4, 5], False),
        ]:
            page = await chat.call("chat.events", **params)
            assert ([event["seq"] for event in page["events"]], page["more"]) == (seqs, more)
        assert await chat.refusal("chat.watch", after=6) == "history_gone"


async def test_a_stalled_ui_is_dropped_and_resumes_while_others_go_on(serve, root):
    server = serve("[limits]\noutbox_bytes = 200000")
    (root / "f").write_text(("x" * 99 + "\n") * 450)
    headers = [("Authorization", f"Bearer {server.token}")]
    async with server.connect() as wire, open_websocket_url(server.url, extra_headers=headers) as stalled:
        chat = await wire.chat()
        watch = {"jsonrpc": "2.0", "id": 1, "method": "chat.watch", "params": {"chat": chat.id}}
        await stalled.send_message(json.dumps(watch))
        await stalled.get_message()
        for _ in range(2000):
            await chat.tool("read_file", path="f")
            if (await wire.call("server.status"))["gauges"]["connections_dropped_total"]:
                break
        seen = []
        try:
            with trio.fail_after(60):
                while True:
                    seen += json.loads(await stalled.get_message())["params"]["events"]
        except ConnectionClosed:
            assert len(seen) < len(wire.events)
        async with server.connect() as again:
            await Chat(again, chat.id).call("chat.watch", after=seen[-1]["seq"])
            await again.until(lambda: len(seen) + len(again.events) >= len(wire.events))
            assert (seen + again.events == wire.events) is True
