"""`stagedoor backup`, and serving what it made."""

import base64
import itertools
import shutil
import subprocess

import pytest
import trio

from tests.support.exfat import with_exfat
from tests.support.media import image
from tests.support.model import Reply
from tests.support.server import STAGEDOOR
from tests.support.wire import Chat, eventually


async def test_a_copy_of_a_busy_server_is_whole_and_its_work_goes_on(serve, model, root, tmp_path):
    server, copy = serve(model.config()), tmp_path / "new folder" / "copy"
    model.script(Reply(text="A square."), Reply(text="Still a square."))
    picture = base64.b64encode(image()).decode()
    async with server.connect() as wire:
        talk, busy = await wire.chat(agent="model", mode="auto"), await wire.chat(draft=True)
        sent = await talk.call("input.send", text="look", attachments=[{"name": "a.png", "data": picture}])
        await talk.outcome(sent["op"])
        (change,) = (await talk.tool("write_file", path="a", content="x"))["changes"]
        held = await (await wire.chat()).stage("write_file", path="b", content="held")

        async def keep_writing():
            for number in itertools.count():
                await busy.tool("write_file", path=f"busy/{number}", content="x")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_writing)
            await wire.event("op_ended", chat=busy.id)
            ended_before = wire.seen("op_ended", chat=busy.id)
            done = await trio.to_thread.run_sync(server.cli, "backup", copy)
            nursery.cancel_scope.cancel()
    assert (done.returncode, done.stderr) == (0, "") and "3 chats" in done.stdout
    assert copy.stat().st_mode & 0o077 == 0

    server.stop()
    shutil.rmtree(server.state)
    old_token, server.state = server.token, copy
    server.start()
    assert server.token != old_token
    async with server.connect() as wire:
        talk, busy = Chat(wire, talk.id), Chat(wire, busy.id)
        for event in ended_before:
            assert (await busy.call("draft.file", path=event["outcome"]["path"]))["new_text"] == "x"
            assert await busy.outcome(event["op"]) == event["outcome"]
        assert (await wire.call("op.wait", chat=held["chat"], op=held["op"]))["status"] == "lost"
        await talk.call("change.undo", id=change)
        assert not (root / "a").exists()
        assert (await talk.outcome((await talk.call("input.send", text="again"))["op"]))["status"] == "ok"
        assert picture in str(model.requests[-1].body)


async def test_a_draft_comes_back_with_its_deletions_commits_and_output(server, root, tmp_path):
    for path in ("edited", "gone/old", "remade/old"):
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(f"{path}\n")
    (root / ".gitignore").write_text("out/\n")
    commit = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm"
    subprocess.run(f"git init -q && {commit} first", shell=True, cwd=root, check=True)
    work = "echo more >> edited; rm -r gone remade; mkdir remade out; echo new | tee remade/new out/x"
    look = "git log --format=%s; git status --short; grep -r . *"
    async with server.connect() as wire:
        chat = await wire.chat(mode="sandboxed", draft=True)
        assert (await chat.tool("run_shell", command=f"{work}; {commit} work"))["exit_code"] == 0
        await chat.tool("run_shell", command="sleep 60", background=True)
        await chat.tool("write_file", path="written", content="by a tool\n")
        page, seen = await chat.call("draft.get"), (await chat.tool("run_shell", command=look))["stdout"]
        assert (await trio.to_thread.run_sync(server.cli, "backup", tmp_path / "copy")).returncode == 0
        await chat.call("chat.delete")
    server.stop()
    server.state = tmp_path / "copy"
    server.start()
    async with server.connect() as wire:
        chat = Chat(wire, chat.id)
        restored = await chat.call("draft.get")
        assert restored | {"version": ""} == page | {"version": ""} and page["commits"] and page["ignored"]
        assert (await chat.tool("run_shell", command=look))["stdout"] == seen
        assert (await chat.call("draft.accept", version=restored["version"]))["result"] == "applied"
    assert sorted(path.name for path in root.glob("[!.]*")) == ["edited", "remade", "written"]
    assert (root / "edited").read_text() == "edited\nmore\n" and not (root / "remade/old").exists()


async def test_a_copy_at_another_path_undoes_from_its_own_files_and_leaves_the_originals(
    serve, root, tmp_path
):
    (root / "large").write_text("old " * 500)
    server = serve("[limits]\nfile_bytes = 1000")
    async with server.connect() as wire:
        chat = await wire.chat(mode="sandboxed", draft=True)
        await chat.tool("run_shell", command="seq 1000 > large")
        accepted = await chat.call("draft.accept", version=(await chat.call("draft.get"))["version"])
    assert server.cli("backup", tmp_path / "copy").returncode == 0
    server.stop()
    original, server.state = server.state, tmp_path / "copy"
    server.start()
    async with server.connect() as wire:
        await wire.call("change.undo", chat=chat.id, id=accepted["id"])
        assert (root / "large").read_text() == "old " * 500
        await wire.call("change.redo", chat=chat.id, id=accepted["id"])
        assert (root / "large").read_text().startswith("1\n2\n")
    server.stop()
    assert [path.read_text() for path in original.glob("displaced/*/*/*")] == ["old " * 500]


@pytest.mark.parametrize("kind", ["overlay", "copy"])
async def test_a_sparse_file_takes_no_room_in_a_draft_or_its_backup(small_disk, serve, kind):
    server = serve(f"[view]\nkind = '{kind}'", disk=small_disk)
    async with server.connect() as wire:
        chat = await wire.chat(mode="sandboxed", draft=True)
        command = "echo a > f; truncate -s 50M f; echo b >> f; truncate -s 100M f"
        assert (await chat.tool("run_shell", command=command))["status"] == "ok"
    assert small_disk.cli("backup", small_disk.path / "copy").returncode == 0
    expected = b"a\n".ljust(50 << 20, b"\0") + b"b\n".ljust(50 << 20, b"\0")
    is_same = (small_disk.seen / "copy/drafts" / chat.id / "files/f").read_bytes() == expected
    assert is_same


async def test_a_job_that_keeps_replacing_files_fails_no_backup(server, tmp_path):
    script = """import os, pathlib
while True:
    for path in map(pathlib.Path, "abcdefgh"):
        path.unlink(missing_ok=True), path.touch()
    for path in map(pathlib.Path, "abcdefgh"):
        path.unlink(), os.mkfifo(path) if path.name < "e" else path.symlink_to("x")
"""
    async with server.connect() as wire:
        chat = await wire.chat(mode="sandboxed", draft=True)
        await chat.tool("run_shell", command=f"python3 -c '{script}'", background=True)
        await eventually(lambda: list(server.state.glob("drafts/*/files/h")))
        for number in range(10):
            done = await trio.to_thread.run_sync(server.cli, "backup", tmp_path / f"{number}")
            assert (done.returncode, done.stderr) == (0, "")


async def test_a_disk_that_refuses_a_files_name_gets_no_copy_without_it(server, tmp_path):
    (disk := tmp_path / "stick").mkdir()
    async with server.connect() as wire:
        chat = await wire.chat(draft=True)
        assert (await chat.tool("write_file", path="why?.txt", content="x"))["status"] == "ok"
    script = 'echo mounted; "$0" backup "$1/copy" --state "$2" || { echo refused; ls -A "$1"; }'
    command = [*with_exfat(disk), "sh", "-c", script, STAGEDOOR, disk, server.state]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    if "mounted" not in done.stdout:
        pytest.skip(f"exFAT cannot be mounted here: {done.stderr}")
    assert done.stdout.endswith("refused\n") and "does not take why?.txt" in done.stderr


def test_a_stopped_server_is_copied_too_and_nothing_is_overwritten(server, tmp_path):
    server.stop()
    copy = tmp_path / "copy"
    copy.mkdir()
    assert server.cli("backup", copy).returncode == 0
    for target, cause in [
        (copy, "exists"),
        (copy / "journal.sqlite" / "below", "no copy was made"),
        (server.state / "copy", "lies in the state folder"),
    ]:
        done = server.cli("backup", target)
        assert done.returncode == 1 and cause in done.stderr and done.stderr.count("\n") == 1
    server.state = tmp_path / "nowhere"
    assert "holds no journal" in server.cli("backup", tmp_path / "other").stderr
