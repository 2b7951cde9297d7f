"""With `draft` off, a chat still has one picture, and never lands half of an action."""

import sys
from pathlib import Path

import psutil
import pytest

from tests.end_to_end.drafts.project import LINES
from tests.support.conversation import waiting
from tests.support.wire import eventually

one_kind = pytest.mark.parametrize("kind", ["overlay"])


async def held(chat, command, count=1):
    op = await chat.start("run_shell", command=command)
    return op, await waiting(chat, count)


async def test_file_tools_see_and_change_what_a_command_left_in_the_draft(project):
    project.person("mkdir out; echo yesterday >out/report")
    async with project.chat(draft=False) as chat:
        await chat.says("echo today | tee out/report out/new out/scrap")
        for path in ("out/report", "out/new", "out/scrap"):
            assert "today" in (await chat.tool("read_file", path=path))["text"]
        await chat.tool("edit_file", path="out/report", edits='[{"old_text": "today", "new_text": "edited"}]')
        assert (await chat.tool("delete_file", path="out/scrap"))["status"] == "ok"
        assert await chat.says("cat out/report; ls out") == "edited\nnew\nreport\n"
        assert project.person("cat out/*") == "edited\n"


@pytest.mark.parametrize("draft", [False, True])
async def test_a_job_sees_writes_and_the_persons_edits_and_its_watcher_fires(project, draft):
    (project.root / "watch.py").write_text(
        "import ctypes, os\n"
        "libc = ctypes.CDLL(None)\n"
        "events = libc.inotify_init()\n"
        "libc.inotify_add_watch(events, b'.', 0x8 | 0x80)\n"
        "while print(open('b').read(), end='', flush=True) or os.read(events, 4096): pass\n"
    )
    async with project.chat(draft=draft) as chat:
        python = getattr(sys, "_base_executable", sys.executable)
        job = (await chat.run(f"{python} -IS watch.py", background=True))["job"]

        def printed(text):
            return chat.wire.until(lambda: any(text in e["text"] for e in chat.wire.seen("output", op=job)))

        await printed("b\n")
        project.person("echo in place >b")
        await printed("in place")
        project.person("echo replaced >.b; mv .b b")
        await printed("replaced")
        await chat.tool("read_file", path="b")
        await chat.tool("write_file", path="b", content="by the tool\n")
        await printed("by the tool")
        assert await chat.kinds() == ({"b": "edit"} if draft else {})


@pytest.mark.parametrize(
    ("person", "command", "reason"),
    [
        ("echo work >b; echo work >untracked", "git stash -u", "git stash"),
        (
            "git switch -qc other; echo o >b; git commit -qam o; git switch -q main",
            "git switch other",
            "branch",
        ),
        ("true", "mv b b.local", "b.local"),
        ("head -c 300000 /dev/zero | gzip >data.gz", "gunzip data.gz", "data"),
    ],
)
async def test_half_of_an_action_is_held_even_in_auto(project, person, command, reason):
    project.person(person)
    before = project.tree()
    async with project.chat(draft=False) as chat:
        op, pending = await held(chat, command)
        assert reason in " ".join(pending[0]["remarks"]) and project.tree() == before
        await chat.call("op.cancel", op=op)
        await chat.outcome(op)
        assert project.tree() == before


@one_kind
async def test_the_halves_of_each_move_land_together(project):
    project.person("mkdir src; for n in $(seq 300); do echo $n >src/$n; done")
    async with project.chat(draft=False, mode="sandboxed") as chat:
        op, pending = await held(chat, "mv src lib", 20)
        for each in pending[:20]:
            await chat.answer(each)
        await chat.call("op.cancel", op=op)
        await chat.outcome(op)
    moved, left = (project.person(f"ls {name}").split() for name in ("lib", "src"))
    assert len(moved) >= 10 and sorted(moved + left) == sorted(map(str, range(1, 301)))


async def test_a_folder_with_a_cache_gives_way_to_a_link(project):
    project.person("mkdir d/__pycache__; echo x >d/__pycache__/c.pyc")
    async with project.chat(draft=False) as chat:
        await chat.says("mv d n; ln -s n d")
    assert project.person("readlink d; cat d/c") == "n\nc\n"


@pytest.mark.parametrize("draft", [False, True])
@pytest.mark.parametrize(
    ("before", "command", "person", "check"),
    [
        (
            "mkdir new; echo theirs >new/c",
            "echo x >>d/c",
            "mv d old; mv new d",
            "grep -qx theirs d/c; ! grep x d/c",
        ),
        ("echo n >notes", "rm -r d", "mv notes d/", "test -e d/notes"),
        (
            "git switch -qc o; git rm -q b; git commit -qm o; git switch -q -",
            "sed -i s/b/B/ b",
            "git switch -q o",
            "test ! -e b",
        ),
    ],
)
async def test_what_the_person_does_during_a_command_stands(project, draft, before, command, person, check):
    project.person(before)
    async with project.chat(draft=draft) as chat:
        op = await chat.start(
            "run_shell", command=f"{command}; echo $TMPDIR; until test -e $TMPDIR/go; do sleep 0.01; done"
        )
        temp = (await chat.wire.event("output", op=op))["text"].strip()
        project.person(person)
        Path(project.server.state / "drafts" / chat.id / "temp" if temp == "/tmp" else temp, "go").touch()
        await chat.wire.until(lambda: chat.offered(op) or chat.wire.seen("op_ended", op=op))
        for pending in chat.offered(op):
            assert await chat.answer(pending) == "conflict"
        await chat.outcome(op)
        if draft:
            await chat.decide("accept")
    project.person(check)


@one_kind
@pytest.mark.parametrize("text", [LINES * 250, "x" * 150_000 + "\nend\n"], ids=["many lines", "a long line"])
async def test_writing_back_a_cut_read_is_refused(project, text):
    numbered = "".join(f"{number} {line}" for number, line in enumerate(text.splitlines(True)))
    (project.root / "big").write_text(numbered)
    async with project.chat(draft=False) as chat:
        await chat.tool("read_file", path="big")
        refused = await chat.tool("write_file", path="big", content=numbered[:2000])
        assert (refused.get("code"), (project.root / "big").read_text()) == ("not_read", numbered)
        known_otherwise = numbered.replace("4000 ", "").replace("end", "END")
        assert (await chat.tool("write_file", path="big", content=known_otherwise))["status"] == "ok"


@one_kind
async def test_an_idle_draft_holds_no_process(project):
    server = psutil.Process(project.server.process.pid)

    def holders():
        return [each for each in server.children(recursive=True) if "holding" in " ".join(each.cmdline())]

    async with project.chat() as chat:
        job = (await chat.run("sleep 600", background=True))["job"]
        await eventually(holders)
        await chat.call("job.stop", job=job)
        assert not holders()


@one_kind
async def test_a_line_that_a_lower_limit_cut_is_not_written_back(project):
    project.server.stop()
    project.server.config.write_text("[limits]\nline_chars = 50\n")
    project.server.start()
    rest = "".join(f"line {number}\n" for number in range(100))
    (project.root / "wide").write_text(f"{'x' * 80}\n{rest}")
    async with project.chat(draft=False) as chat:
        await chat.tool("read_file", path="wide")
        refused = await chat.tool("write_file", path="wide", content=f"{'x' * 50}\n{rest}")
        assert refused.get("code") == "not_read"
