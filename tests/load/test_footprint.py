"""What held work costs in memory, and results on the disk."""

import resource

import psutil

from tests.support.wire import eventually

MIB = 1024 * 1024


async def test_held_writes_take_memory_near_pending_bytes_and_give_it_back(serve):
    budget = 64 * MIB
    server = serve(f"[limits]\npending_bytes = {budget}", by_script=True)
    process = psutil.Process(server.process.pid)
    resource.prlimit(process.pid, resource.RLIMIT_AS, (1_500_000_000,) * 2)
    async with server.connect(binary=True) as wire:
        chat = await wire.chat()
        text = ("x" * 3999 + "\n") * 1000
        await chat.answer(await chat.stage("write_file", path="first", content=text), "reject")
        idle = process.memory_info().rss
        for number in range(15):
            await chat.stage("write_file", path=f"{number}", content=text)
        assert process.memory_info().rss - idle < 1.25 * budget
        await chat.call("chat.cancel")
        await eventually(lambda: process.memory_info().rss - idle < budget / 4)


async def test_a_result_is_stored_once(server, root):
    (root / "a").write_text(("x" * 99 + "\n") * 450)
    async with server.connect() as wire:
        chat = await wire.chat()
        sizes = [len((await chat.tool("read_file", path="a"))["text"]) for _ in range(100)]
    server.stop()
    assert sum(sizes) >= 4_500_000
    assert (server.state / "journal.sqlite").stat().st_size < 1.2 * sum(sizes)
