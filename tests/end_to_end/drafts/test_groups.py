"""What one command changed is one group: shown, answered, undone and redone as one."""

import os
import time

import pytest
import trio

from tests.end_to_end.drafts.project import LINES
from tests.support.conversation import say, waiting
from tests.support.model import Reply, call
from tests.support.wire import eventually
from tests.ui.helpers import cli, output

MANY = "for n in $(seq 300); do echo $n >f$n; done"


@pytest.fixture
def kind():
    return "overlay"


async def held(chat, command, count):
    return await chat.start("run_shell", command=command), await waiting(chat, count)


async def results(chat, method, **params):
    return [answer["result"] for answer in (await chat.call(method, **params))["results"]]


async def test_a_group_larger_than_the_queue_is_answered_undone_and_redone_as_one(project):
    before = project.tree()
    async with project.chat(draft=False, mode="sandboxed") as chat:
        command = f"{MANY}; mv b moved; rm d/c; exit 1"
        op, pending = await held(chat, command, 255)
        assert pending[0]["group"] == {"files": 302, "command": command, "exit_code": 1}
        listed = output(await cli(project.server, "pending"))
        assert "302 files" in listed and "(exit 1)" in listed and len(listed.splitlines()) < 30
        assert "applied 302 of" in output(await cli(project.server, "accept", pending[0]["id"], "--group"))
        assert (await chat.outcome(op))["tally"] == {"files": 302, "applied": 302}
        after = project.tree()
        assert len(after) == len(before) + 299

        project.person("echo mine >f7")
        assert set(await results(chat, "change.undo", op=op)) == {"conflict"}
        project.person("echo 7 >f7")
        assert project.tree() == after
        assert "undone b → moved" in output(await cli(project.server, "undo", "--group"))
        assert project.tree() == before
        output(await cli(project.server, "redo", "--group"))
        assert project.tree() == after


async def test_a_conflict_in_a_group_waits_with_its_deletes_and_the_counts_are_true(project):
    async with project.chat(draft=False, mode="sandboxed") as chat:
        op, _ = await held(chat, "cat b >>a; rm b; echo x >x", 3)
        project.person("echo mine >>a")
        await chat.call("pending.resolve_all", action="accept", op=op, keep_waiting=True)
        assert [each["path"] for each in (await chat.call("pending.list"))["pending"]] == ["a", "b"]
        assert await results(chat, "pending.resolve_all", action="reject", op=op) == ["rejected"] * 2
        assert (await chat.outcome(op))["tally"] == {"files": 3, "applied": 1, "rejected": 2}
    assert project.person("cat b x") == "b\nx\n"


async def test_in_auto_a_delete_is_held_where_its_content_could_not_land(project):
    project.person("chmod a-w a")
    async with project.chat(draft=False) as chat:
        op, (pending,) = await held(chat, "chmod u+w a; cat b >>a; chmod a-w a; rm b", 1)
        assert (pending["path"], pending["remarks"][0][:26]) == ("b", "The same action changed a,")
        await chat.answer(pending, "reject")
        assert (await chat.outcome(op))["tally"] == {"files": 2, "failed": 1, "rejected": 1}


async def test_a_move_is_one_approval_and_one_undo(project):
    before = project.tree()
    async with project.chat(draft=False, mode="sandboxed") as chat:
        op, (old, new) = await held(chat, "sed s/^5/five/ a >n; rm a", 2)
        assert (old["moved_to"], new["moved_from"], new["group"]["files"]) == ("n", "a", 1)
        shown = output(await cli(project.server, "show", new["id"]))
        assert "rename a → n" in shown and "+five" in shown and "+20" not in shown

        project.person("echo mine >>a")
        assert await chat.answer(new, keep_waiting=True) == "conflict"
        (project.root / "a").write_text(LINES)
        assert [await chat.answer(half) for half in (old, new)] == ["applied", "applied"]
        assert sorted((await chat.outcome(op))["changes"]) == sorted([old["id"], new["id"]])
        assert await results(chat, "change.undo", id=new["id"]) == ["applied", "applied"]
    assert project.tree() == before


async def test_a_turn_that_wrote_one_file_twice_is_undone_and_redone_whole(project, model):
    model.script(
        Reply(calls=[call("run_shell", command="sed -i s/^1$/one/ a; echo n >n")]),
        Reply(calls=[call("run_shell", command="sed -i s/^one/uno/ a; rm n b")]),
        Reply("Done."),
    )
    async with project.chat(draft=False, agent="model") as chat:
        turn = (await say(chat, "go"))["op"]
        project.person("echo mine >>a")
        assert await results(chat, "change.undo", op=turn) == ["applied"] * 5
        assert project.person("cat a; ls") == f"{LINES}mine\na\nb\nd\n"
        await chat.call("change.redo", op=turn)
        assert project.person("head -1 a; tail -1 a; ls") == "uno\nmine\na\nd\n"


async def test_what_was_killed_or_discarded_is_said_and_the_streams_keep_their_order(project):
    async with project.chat(draft=False) as chat:
        assert "stopped" in (await chat.run("sleep 779 & echo started"))["remarks"][0]
        assert "discarded" in (await chat.run("echo x >x; sleep 779", timeout_seconds=0.3))["remarks"][0]

        # Two pipes have no order of their own, so each step waits until the last has been read.
        steps = ["yes o | head -c 900000; echo out0", "yes e | head -c 900000 >&2; echo err0 >&2"]
        steps += ["echo out1", "echo err1 >&2", "echo out2", "echo err2 >&2"]
        script = "; ".join(
            f"{step}; until test -e go{n}; do sleep 0.01; done" for n, step in enumerate(steps)
        )
        job = (await chat.run(script, background=True))["job"]
        for n in range(len(steps)):
            last = f"{'err' if n % 2 else 'out'}{n // 2}\n"
            with trio.fail_after(60):
                while not (await chat.call("job.read", job=job)).get("latest", "").endswith(last):
                    await trio.sleep(0.01)
            (project.root / f"go{n}").touch()
        assert (await chat.outcome(job))["latest"].endswith("e\nerr0\nout1\nerr1\nout2\nerr2\n")
        assert (await chat.call("job.read", job=job))["latest"].endswith("out2\nerr2\n")


async def test_a_kill_in_an_accept_leaves_all_of_it_or_none(project):
    before = project.tree()
    async with project.chat() as chat:
        await chat.says(f"{MANY}; echo more >>a; rm -r d; head -c 300000 /dev/zero >b")
        await chat.wire.send("draft.accept", chat=chat.id, version=await chat.version())
        deadline = time.monotonic() + 30
        while not any(name.endswith(".set") for name in os.listdir(project.root)):
            assert time.monotonic() < deadline
        project.server.kill()
    project.server.start()
    async with project.chat(chat.id) as chat:
        changes = (await chat.call("change.list"))["changes"]
        if not changes:
            assert project.tree() == before
            await chat.accept()
        assert len(project.tree()) == len(before) + 299 and await chat.kinds() == {}
        await chat.call("change.undo")
        assert project.tree() == before
        await chat.call("change.redo", id=(await chat.call("change.list"))["changes"][0]["id"])
        assert (project.root / "b").stat().st_size == 300_000
        await chat.call("chat.delete")
    assert not list((project.server.state / "displaced").iterdir())


async def test_retention_removes_what_a_large_file_replaced(project):
    async with project.chat() as chat:
        await chat.says("head -c 300000 /dev/zero >b")
        await chat.accept()
    (kept,) = (project.server.state / "displaced").glob("*/*")
    os.utime(kept, (0, 0))
    project.server.stop()
    project.server.config.write_text("[limits]\nretention_check_seconds = 0.05\n")
    project.server.start()
    await eventually(lambda: not kept.exists())
    async with project.chat(chat.id) as chat:
        (undone,) = (await chat.call("change.undo"))["results"]
    assert (undone["result"], undone["text"]) == ("failed", "That version of b is no longer kept.")
