import trio

CHECK = "retention_check_seconds = 0.05\n"


async def oldest_event(chat):
    events = (await chat.call("chat.events", after=0, limit=1))["events"]
    return events[0]["seq"] if events else None


async def until_oldest(chat, wanted):
    with trio.fail_after(30):
        while not wanted(await oldest_event(chat)):
            await trio.sleep(0.02)


async def test_age_removes_history_but_nothing_open(serve, root):
    server = serve(f"[limits]\nretention_days = 0.000001\n{CHECK}")
    (root / "long").write_text("text\n" * 1500)
    async with server.connect() as wire:
        chat = await wire.chat()
        old = await chat.stage("write_file", path="old", content="x")
        await chat.answer(old)
        read = await chat.tool("read_file", path="long")
        held = await chat.stage("write_file", path="held", content="precious")
        started = wire.seen("op_started", op=held["op"])[0]["seq"]
        await until_oldest(chat, lambda seq: seq == started)
        assert await chat.refusal("chat.watch", after=0) == "history_gone"
        assert (await chat.call("chat.watch"))["pending"] == [held]
        (undone,) = (await chat.call("change.undo", id=old["id"]))["results"]
        assert (undone["result"], "retention" in undone["text"]) == ("failed", True)
        kept = await chat.outcome(read["op"])
        assert (kept["status"], kept["truncated"], len(kept["text"])) == ("ok", True, 1000)
        server.kill()
    server.config.write_text("")
    server.start()
    async with server.connect() as wire:
        assert (await wire.call("pending.get", chat=chat.id, id=held["id"]))["new_text"] == "precious"


async def test_size_removes_the_oldest_first(serve, root):
    server = serve(f"[limits]\nretention_bytes = 1000000\n{CHECK}")
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        for n in range(20):
            await chat.tool("write_file", path=f"f{n}", content="x" * 200_000)
        await until_oldest(chat, lambda seq: seq > 28)
        results = [each["result"] for each in (await chat.call("change.undo", since=0))["results"]]
    assert results[:2] == ["applied"] * 2
    assert results[-14:] == ["failed"] * 14
    server.stop()
    assert (server.state / "journal.sqlite").stat().st_size < 1_500_000
