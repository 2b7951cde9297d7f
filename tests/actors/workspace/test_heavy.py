import os
import signal
import time
from contextlib import closing, suppress
from functools import partial

import psutil
import pytest

from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.worker import Workers
from tests.support.server import wait_until
from tests.support.wire import eventually

LARGE = "".join(f"line {number}\n" for number in range(60_000))


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [each for each in children if "stagedoor.actors.workspace.worker" in each.cmdline()]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


async def test_a_large_file_is_read_edited_merged_and_undone(server, root):
    (root / "large").write_text(LARGE)
    edits = [{"old_text": f"line {number}\n", "new_text": "changed\n"} for number in (10, 50_000)]
    async with server.connect() as wire:
        chat = await wire.chat()
        assert (await chat.tool("edit_file", path="large", edits=edits))["code"] == "not_read"
        assert (await chat.tool("read_file", path="large"))["text"].startswith("line 0\n")
        missing = [{"old_text": "no such line", "new_text": ""}]
        assert (await chat.tool("edit_file", path="large", edits=missing))["code"] == "no_match"
        pending = await chat.stage("edit_file", path="large", edits=edits)
        assert (await chat.call("pending.get", id=pending["id"]))["old_text"] == LARGE
        (root / "large").write_text(LARGE + "the user's\n")
        assert await chat.answer(pending, hunks=[1]) == "applied"
        assert (root / "large").read_text() == LARGE.replace("line 50000\n", "changed\n") + "the user's\n"
        await chat.call("change.undo", id=pending["id"])
        assert (root / "large").read_text() == LARGE + "the user's\n"


async def test_only_large_work_starts_a_worker_and_none_outlives_a_killed_server(server):
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.stage("write_file", path="small", content="x")
        assert not workers_of(server)
        await chat.stage("write_file", path="large", content=LARGE)
    (worker,) = workers_of(server)
    server.kill()
    await eventually(lambda: has_ended(worker))


def test_a_worker_that_dies_or_hangs_is_a_refusal_and_is_replaced():
    with closing(Workers(job_seconds=30)) as workers:
        first = workers(os.getpid)
        assert workers(os.getpid) == first != os.getpid()
        with pytest.raises(Refusal, match="died"):
            workers(partial(os.kill, first, signal.SIGKILL))
        second = workers(os.getpid)
    assert second != first and not psutil.pid_exists(second)
    with closing(Workers(job_seconds=0.1)) as workers, pytest.raises(Refusal) as refusal:
        workers(partial(time.sleep, 60))
    assert refusal.value.code == "timed_out"


def test_an_idle_worker_ends():
    with closing(Workers(job_seconds=30, idle_seconds=0.01)) as workers:
        pid = workers(os.getpid)
        wait_until(lambda: not psutil.pid_exists(pid))
        assert workers(os.getpid) != pid
