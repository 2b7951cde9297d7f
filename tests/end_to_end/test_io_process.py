"""A busy server writes from a second process. Whichever of the two is killed, what is reported is true."""

import fcntl
import itertools
from contextlib import asynccontextmanager

import psutil
import pytest
import trio

from tests.support.server import wait_until
from tests.support.wire import Chat

_numbers = itertools.count()


@pytest.fixture
def server(serve):
    return serve("[limits]\nio_process_jobs = 1")


@asynccontextmanager
async def busy(server, wire):
    """Many chats write new files. Gives the I/O process, and the outcomes by path."""
    outcomes, going = {}, True

    async def write(chat):
        while going:
            path = f"file{next(_numbers)}"
            args = {"path": path, "content": path}
            outcomes[path] = await chat.call("tool.call", op=path, tool="write_file", args=args)

    async with trio.open_nursery() as nursery:
        for _ in range(30):
            chat = Chat(wire, (await wire.call("chat.create", mode="auto"))["chat"])
            await chat.call("chat.watch")
            nursery.start_soon(write, chat)
        yield await trio.to_thread.run_sync(wait_until, server.io_process), outcomes
        going = False


async def test_the_death_of_the_io_process_loses_no_event_and_falsifies_no_outcome(server, root):
    async def more_writes():
        enough = len(outcomes) + 200
        await wire.until(lambda: len(outcomes) > enough)

    async with server.connect() as wire:
        async with busy(server, wire) as (process, outcomes):
            await more_writes()
            process.kill()
            await more_writes()
        landed = {path: path for path, outcome in outcomes.items() if outcome["status"] == "ok"}
        assert {path.name: path.read_text() for path in root.iterdir()} == landed
        for chat in (await wire.call("chat.list"))["chats"]:
            heard = [event["seq"] for event in wire.events if event["chat"] == chat["chat"]]
            assert heard == list(range(1, chat["seq"] + 1))
    assert "the I/O process failed" in server.log


async def test_a_start_waits_until_the_last_servers_io_process_is_gone(server):
    lock = server.state / "writers.lock"
    async with server.connect() as wire, busy(server, wire) as (process, _):
        assert str(lock) in [file.path for file in process.open_files()]
    server.kill()
    killed = server.process

    def is_waiting():
        started = server.process is not killed and psutil.Process(server.process.pid)
        return started and str(lock) in [file.path for file in started.open_files()]

    async with trio.open_nursery() as nursery:
        with lock.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)  # which comes free, since the process ends with its server
            nursery.start_soon(trio.to_thread.run_sync, server.start)
            await trio.to_thread.run_sync(wait_until, is_waiting)
            opened = psutil.Process(server.process.pid).open_files()
            assert not any("journal" in file.path for file in opened)
