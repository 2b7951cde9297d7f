"""Batches in the I/O process keep the promises of those in threads."""

import os
import socket

import psutil
import pytest
import trio

from stagedoor.actors.change import Change, Content
from stagedoor.actors.workspace.actor import Workspace
from stagedoor.actors.workspace.batches import Race
from stagedoor.actors.workspace.changes import Latch, Refusal
from stagedoor.actors.workspace.files import Propose, Write
from stagedoor.actors.workspace.heavy import LIGHT_BYTES, SplitFolder
from stagedoor.actors.workspace.jobs import Apply, Look, Rewrite
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.tools import DeleteFile, WriteFile
from stagedoor.runtime import io_process
from stagedoor.runtime.actor import Mailbox
from stagedoor.runtime.offload import Threads
from stagedoor.runtime.reply import Future
from tests.support.wire import eventually


class Bench:
    """A workspace that sends every batch to the I/O process, once that is ready."""

    def __init__(self):
        self.mailbox = Mailbox("workspace", 100)
        self.hops = 0

    async def offload(self, work, **options):
        self.hops += 1
        return await Threads(1)(work, **options)

    async def ask(self, job):
        future = Future()
        self.mailbox.post(job(future.reply))
        return await future.wait()

    async def propose(self, tool):
        return await self.ask(lambda reply: Look(Propose(tool), reply))

    async def create(self, path):
        write = Write(Change(path, None, Content(b"new")), "ticket", Latch())
        return await self.ask(lambda reply: Apply(write, reply, lambda: None))


def io_processes():
    return [each for each in psutil.Process().children() if "io_child" in " ".join(each.cmdline())]


@pytest.fixture
async def bench(root, nursery, monkeypatch):
    monkeypatch.setattr(io_process, "IDLE_SECONDS", 2)
    bench, limits = Bench(), Limits(workspace_seconds=2)
    with open(os.devnull) as lock:
        process = io_process.IoProcess(lock.fileno(), busy_jobs_a_second=1)
        files = SplitFolder(str(root), limits, path_guard=True, hidden=[])
        await nursery.start(process.run)
        nursery.start_soon(Workspace(bench.mailbox, files, bench.offload, limits, process).run)
        hops = None
        while hops != bench.hops:
            hops = bench.hops
            await bench.propose(WriteFile(path="first", content=""))
            await bench.create("first")
        yield bench
        await process.stop()


async def test_proposals_and_refusals_come_back_and_an_idle_process_ends(bench, root):
    (root / "large").write_text("line\n" * LIGHT_BYTES)
    assert (await bench.propose(WriteFile(path="new", content="one\ntwo\n"))).added == 2
    with pytest.raises(Refusal, match="outside the workspace"):
        await bench.propose(WriteFile(path="../out", content=""))
    assert (await bench.propose(DeleteFile(path="large"))).removed == LIGHT_BYTES
    while io_processes():
        await trio.sleep(0.05)
    assert await bench.create("later") and (root / "later").read_text() == "new"


async def test_a_write_that_timed_out_in_the_process_never_lands(bench, root):
    (process,) = io_processes()
    process.suspend()
    try:
        await eventually(lambda: process.status() == psutil.STATUS_STOPPED)
        with pytest.raises(Refusal, match="did not answer"):
            await bench.create("late")
    finally:
        process.resume()
    assert await bench.ask(lambda reply: Rewrite(["late"], lambda _: os.listdir(root), reply)) == ["first"]


def test_only_the_first_to_take_a_number_wins_it_also_if_it_has_died_since():
    one, other = socket.socketpair()
    with one, other:
        writer, timeout = Race(one), Race(other)
        assert writer.win(1) and timeout.win(2)
        assert not timeout.win(1) and not writer.win(2)
        assert writer.win(3)
        one.close()
        assert not timeout.win(3)
