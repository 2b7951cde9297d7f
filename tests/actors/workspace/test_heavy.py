from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from stagedoor.actors.workspace.disk import RealDisk
from stagedoor.actors.workspace.files import Heavy
from stagedoor.actors.workspace.heavy import SplitFolder
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.tools import DeleteFile, ListDirectory, ReadFile, Search
from stagedoor.runtime import workers
from tests.support.wire import eventually

LARGE = "".join(f"line {number}\n" for number in range(60_000))


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [each for each in children if "stagedoor.runtime.workers" in " ".join(each.cmdline())]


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


class Elsewhere(RealDisk):
    """Shows the folder `draft` at the path of `real`."""

    def __init__(self, real, draft):
        for name in ("stat", "names", "entries", "read", "read_link", "writable"):
            setattr(self, name, partial(redirect, getattr(RealDisk(), name), str(real), str(draft)))


def redirect(method, real, draft, path, *rest):
    return method(path.replace(real, draft), *rest)


def test_every_tool_reads_through_another_disk_under_the_real_ignore_rules(root, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_idle", {})  # a new worker, with this environment
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))  # for the worker to find `Elsewhere`
    (root / ".gitignore").write_text("*.log\n")
    (draft := tmp_path / "draft").mkdir()
    for name, text in {"large": LARGE, "small": "needle\n", "a.log": "needle\n", ".gitignore": "*"}.items():
        (draft / name).write_text(text)
    real = SplitFolder(str(root), Limits(), path_guard=True, hidden=[])
    files = real.over(Elsewhere(root, draft))
    assert files.read(Search(pattern="needle")).text == "small:1:needle"
    assert files.propose(DeleteFile(path="small")).change.before.data == b"needle\n"
    with pytest.raises(Heavy) as heavy:
        files.read(ReadFile(path="large", offset=3, limit=2))
    assert heavy.value.finish().shown == (3, 4, 60_000)
    assert real.read(ListDirectory()).text == ".gitignore"
