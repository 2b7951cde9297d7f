"""An agent's commands in their views, over the wire and against the real server."""

import os
import subprocess

import pytest

from tests.actors.shell.support import Sleepers
from tests.support.wire import eventually


@pytest.fixture(params=["overlay", "copy"])
def kind(request):
    return request.param


@pytest.fixture
def server(serve, root, kind):
    (root / "a").write_text("".join(f"{number}\n" for number in range(1, 21)))
    (root / "b").write_text("b\n")
    (root / ".gitignore").write_text("out/\n")
    subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)
    return serve(f'[view]\nkind = "{kind}"\n[limits]\npending_per_chat = 5\n')


async def start(chat, command, **args):
    """Start a command, and allow it if it asks, as it must where the view does not confine it."""
    op = await chat.start("run_shell", command=command, **args)
    wire = chat.wire
    await wire.until(lambda: chat.offered(op) or wire.seen("output", op=op) or wire.seen("op_ended", op=op))
    if chat.offered(op) and chat.offered(op)[0].get("command"):
        await chat.answer(chat.offered(op)[0])
    return op


def changes(chat, op):
    return {pending["path"]: pending for pending in chat.offered(op) if not pending.get("command")}


async def held(chat, command, count):
    op = await start(chat, command)
    await chat.wire.until(lambda: len(changes(chat, op)) >= count)
    return op, changes(chat, op)


async def run(chat, command, **args):
    return await chat.outcome(await start(chat, command, **args))


async def test_changes_are_held_then_land_exactly_and_can_be_undone(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        command = "rm b; printf '\\0\\377' >bin; chmod 755 a; ln -s a link; mkdir n; echo x >n/x"
        op, pending = await held(chat, command, 5)
        assert sorted(path.name for path in root.iterdir()) == [".git", ".gitignore", "a", "b"]
        assert not wire.seen("op_ended", op=op)
        for path in pending:
            await chat.answer(pending[path], "reject" if path == "n/x" else "accept")
        outcome = await chat.outcome(op)
        assert (outcome["status"], len(outcome["changes"]), "n/x" in outcome["text"]) == ("ok", 4, True)
        assert ((root / "bin").read_bytes(), (root / "a").stat().st_mode & 0o777) == (b"\0\xff", 0o755)
        assert (root / "link").is_symlink() and not (root / "n").exists()
        assert (await run(chat, "ls"))["stdout"] == "a\nbin\nlink\n"
        await chat.call("change.undo", id=pending["b"]["id"])
        assert (root / "b").read_text() == "b\n"


async def test_hunks_merge_with_the_users_edit_and_a_clash_conflicts(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        op, pending = await held(chat, "sed -i -e '1s/.*/one/' -e '20s/.*/twenty/' a; echo agent >b", 2)
        (root / "a").write_text((root / "a").read_text().replace("10\n", "ten\n"))
        (root / "b").write_text("user\n")
        await chat.answer(pending["a"], hunks=[0])
        await chat.answer(pending["b"])
        assert len((await chat.outcome(op))["changes"]) == 1
        assert (await run(chat, "sed -n '1p;10p;20p' a; cat b"))["stdout"] == "one\nten\n20\nuser\n"


async def test_what_a_stopped_command_wrote_is_not_applied(server, root):
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        command = "mkdir out; echo x >new; echo ready; sleep 60"
        op = await start(chat, command)
        await chat.call("op.cancel", op=op)
        assert (await chat.outcome(op))["status"] == "cancelled"
        assert (await run(chat, command, timeout_seconds=0.5))["status"] == "timed_out"
        assert (await run(chat, "ls"))["stdout"] == "a\nb\n"
        assert not (root / "new").exists()


async def test_ignored_output_stays_in_a_draft_that_goes_with_the_chat(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        outcome = await run(chat, "mkdir out; echo o >out/built; git config view.test yes")
        assert outcome["kept"] == ["out"] and "draft" in outcome["text"] and not (root / "out").exists()
        assert (await run(chat, "cat out/built; git config view.test"))["stdout"] == "o\nyes\n"
        assert "view" not in (root / ".git/config").read_text()
        await chat.call("chat.delete")
        await eventually(lambda: not list(server.state.glob("drafts/*")))


async def test_more_changes_than_the_cap_come_in_batches(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        op, _ = await held(chat, "for n in $(seq 12); do echo $n >f$n; done", 5)
        for done in range(12):
            await wire.until(lambda done=done: len(changes(chat, op)) > done)
            assert len(changes(chat, op)) <= done + 5
            await chat.answer(list(changes(chat, op).values())[done])
        assert len((await chat.outcome(op))["changes"]) == len(list(root.glob("f*"))) == 12


async def test_a_killed_server_leaves_no_process_and_keeps_the_output(server):
    sleep = Sleepers()
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        await run(chat, "mkdir out; echo o >out/built")
        await start(chat, f"{sleep} & echo ready; wait")
        await eventually(sleep.left)
        server.kill()
    await eventually(lambda: not sleep.left())
    server.start()
    async with server.connect() as chat.wire:
        await chat.call("chat.watch")
        assert (await run(chat, "cat out/built"))["stdout"] == "o\n"


async def test_a_sandboxed_command_runs_unasked_and_confined(server, root, kind):
    async with server.connect() as wire:
        supervised = await wire.chat()
        assert (await supervised.stage("run_shell", command="touch x"))["command"] == "touch x"
        chat = await wire.chat(mode="sandboxed")
        command = f"pwd; cat {server.config} {server.state}/server.json"
        op = await start(chat, command)
        outcome = await chat.outcome(op)
        assert not chat.offered(op) and len(outcome["stdout"].splitlines()) == 1
        assert (outcome["stdout"] == f"{root}\n") == (kind == "overlay")
        protection = (await chat.call("chat.watch"))["protection"]
        assert (protection["kind"], protection["confined"]) == (kind, True)


@pytest.mark.parametrize("kind", ["overlay"])
def test_the_doctor_reports_the_protection(server):
    assert "Overlay views work" in server.cli("doctor").stdout


@pytest.mark.parametrize("kind", ["overlay"])
@pytest.mark.parametrize("mode", ["supervised", "sandboxed"])
async def test_only_sandboxed_mode_cuts_the_network(server, mode):
    async with server.connect() as wire:
        outcome = await run(await wire.chat(mode=mode), "readlink /proc/self/ns/net")
    assert (outcome["stdout"].strip() == os.readlink("/proc/self/ns/net")) == (mode == "supervised")


async def test_a_persons_own_command_runs_on_the_real_folder(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.call("input.send", text="$ touch mine")
        await eventually((root / "mine").exists)
        assert not wire.seen("pending_added")


async def test_a_command_whose_view_cannot_be_set_up_fails_and_spares_its_chat(serve, tmp_path):
    listed = tmp_path / "listed"
    async with serve(f'[view]\nkind = "overlay"\nwritable = ["{listed}"]\n').connect() as wire:
        chat = await wire.chat()
        waiting = await chat.stage("write_file", path="new", content="x")
        await run(chat, f"mkdir {listed}")  # in the chat's own /tmp, where the file is to be mounted
        listed.touch()
        outcome = await run(chat, "true")
        assert (outcome["status"], outcome.get("code")) == ("failed", "no_view")
        assert str(listed) in outcome["text"]
        assert await chat.answer(waiting) == "applied"


@pytest.mark.parametrize("kind", ["copy"])
async def test_a_draft_that_cannot_be_stored_costs_no_outcome(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        op, pending = await held(chat, "mkdir out; echo o >out/built; echo x >new", 1)
        (server.state / "drafts" / chat.id / "manifest.new").mkdir()
        await chat.answer(pending["new"])
        outcome = await chat.outcome(op)
        assert (outcome["status"], len(outcome["changes"])) == ("ok", 1)


@pytest.mark.parametrize("kind", ["overlay"])
async def test_a_job_that_awaits_review_is_not_said_to_run(server):
    async with server.connect() as wire:
        chat = await wire.chat(mode="sandboxed")
        job = (await chat.tool("run_shell", command="echo x >new", background=True))["job"]
        await wire.until(lambda: chat.offered(job))
        for outcome in (await chat.tool("read_job", job=job), await chat.tool("list_jobs")):
            assert "still running" not in outcome["text"] and "review" in outcome["text"]
