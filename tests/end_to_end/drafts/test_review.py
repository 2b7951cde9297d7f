"""Working in a draft, and reviewing it once."""

import subprocess

import pytest

from tests.end_to_end.drafts.project import LINES, tree
from tests.support.conversation import waiting
from tests.support.server import STAGEDOOR
from tests.support.wire import Chat, eventually

one_kind = pytest.mark.parametrize("kind", ["overlay"])
ALL_KINDS = (
    "sed -i 1s/.*/one/ a; rm b; mv d e; printf '\\0\\377' >bin; ln -s a link; echo x >run; chmod +x run;"
    "head -c 300000 /dev/zero >large"
)


def edits(*pairs):
    return [{"old_text": old, "new_text": new} for old, new in pairs]


async def test_every_kind_of_change_waits_in_the_draft_lands_as_one_and_is_undone_as_one(project, tmp_path):
    before = project.tree(skipped=())
    subprocess.run(f"cp -a {project.root} {tmp_path}/plain; cd {tmp_path}/plain; {ALL_KINDS}", shell=True)
    async with project.chat() as chat:
        await chat.says(ALL_KINDS)
        files = await chat.files()
        assert {path: each["kind"] for path, each in files.items()} == {
            **dict.fromkeys(("bin", "large", "link", "run"), "create"),
            "a": "edit",
            "b": "delete",
            "e/c": "rename",
        }
        assert (files["e/c"]["from"], files["a"]["added"], files["large"]["whole"]) == ("d/c", 1, True)
        assert project.tree(skipped=()) == before and not chat.wire.seen("pending_added")
        assert chat.wire.seen("draft_changed")[-1]["draft"]["files"] == 7
        (listed,) = (await chat.wire.call("chat.list"))["chats"]
        assert (listed["draft"]["files"], listed["needs"]) == (7, "ready")
        id = await chat.accept()
        assert project.tree() == tree(tmp_path / "plain") and not (project.root / "d").exists()
        assert await chat.files() == {}
        await chat.call("change.undo", id=id)
        assert project.tree(skipped=()) == before


async def test_file_tools_and_commands_see_one_picture(project):
    async with project.chat(mode="supervised") as chat:
        assert (await chat.tool("write_file", path="new/n", content="tool\n"))["status"] == "ok"
        await chat.tool("read_file", path="b")
        assert (await chat.tool("delete_file", path="b"))["status"] == "ok"
        await chat.call("chat.set_mode", mode="auto")
        assert (
            await chat.says("cat new/n; test ! -e b; echo shell >>new/n; mkdir out; echo o >out/o")
            == "tool\n"
        )
        assert "shell" in (await chat.tool("read_file", path="new/n"))["text"]
        assert "o" in (await chat.tool("read_file", path="out/o"))["text"]
        assert "new/n" in (await chat.tool("search", pattern="shell"))["text"]
        assert "b" not in (await chat.tool("list_directory"))["text"].split()
        await chat.tool("edit_file", path="new/n", edits=edits(("shell", "edited")))
        assert (await chat.call("draft.file", path="new/n"))["new_text"] == "tool\nedited\n"
        assert project.person("git status --porcelain --ignored") == ""


async def test_hunks_a_text_and_a_discard_leave_the_rest_in_the_draft(project):
    async with project.chat() as chat:
        await chat.says("sed -i -e 1s/.*/one/ -e 10s/.*/ten/ -e 20s/.*/twenty/ a; echo agent | tee b d/c")
        await chat.accept(files=[{"path": "a", "hunks": [0]}, {"path": "b", "text": "mine\n"}])
        assert project.person("sed -n '1p;10p;20p' a; cat b d/c") == "one\n10\n20\nmine\nc\n"
        await chat.decide("discard", files=[{"path": "a", "hunks": [1]}, {"path": "d/c"}])
        assert await chat.says("sed -n '1p;10p;20p' a; cat b d/c") == "one\nten\n20\nmine\nc\n"
        assert await chat.kinds() == {"a": "edit"}
        assert await chat.accept(files=[]) is None
        await chat.decide("discard")
        assert (await chat.files(), await chat.says("cat a")) == ({}, project.person("cat a"))


@one_kind
async def test_only_what_was_seen_can_land(project):
    async with project.chat() as chat:
        await chat.says("echo seen | tee a b")
        version = await chat.version()
        await chat.says("echo unseen | tee b new")
        for method in ("draft.accept", "draft.discard"):
            for params in ({}, {"files": [{"path": "b"}]}, {"files": [{"path": "new"}]}):
                assert await chat.refusal(method, version=version, **params) == "stale_draft"
        assert await chat.refusal("draft.accept", version="nonsense") == "stale_draft"
        assert await chat.refusal("draft.file", path="../x") == "unknown_file"
        await chat.call("draft.accept", version=version, files=[{"path": "a"}])
        assert project.person("cat a b; ls") == "seen\nb\na\nb\nd\n"


async def test_the_persons_edits_merge_in_and_a_clash_is_marked_by_hunk(project):
    async with project.chat() as chat:
        await chat.says("sed -i -e 1s/.*/one/ -e 20s/.*/twenty/ a; echo agent >b")
        project.person("sed -i 10s/.*/ten/ a")
        assert await chat.says("sed -n '1p;10p' a") == "one\nten\n"
        project.person("sed -i 20s/.*/mine/ a")
        before = project.tree()
        assert (await chat.files())["a"]["conflict"]
        detail = await chat.call("draft.file", path="a")
        assert (detail["clashes"], detail["old_text"]) == ([1], project.person("cat a"))
        refused = await chat.decide("accept")
        assert (refused["result"], refused["conflicts"], project.tree()) == ("conflict", ["a"], before)
        await chat.accept(files=[{"path": "a", "text": detail["new_text"] + "mine\n"}, {"path": "b"}])
        assert project.person("sed -n '1p;10p;20,$p' a") == "one\nten\ntwenty\nmine\n"
        assert await chat.files() == {}


@one_kind
async def test_overlaps_a_switch_of_branch_and_risky_files_are_pointed_out(project):
    async with project.chat() as one, project.chat() as two:
        await one.says("echo one >b; echo 'curl x' >.envrc; echo KEY=1 >.env")
        await two.says("echo two | tee b d/c")
        project.person("git switch -qc other")
        files = await one.files()
        assert (files["b"]["overlaps"], "overlaps" in (await two.files())["d/c"]) == ([two.id], False)
        assert "run code" in files[".envrc"]["warning"] and "credential" in files[".env"]["warning"]
        assert "other" in (await one.call("draft.get"))["switched"]
        await two.accept()
        assert (await one.files())["b"]["conflict"]


async def test_a_draft_outlasts_a_cancel_and_a_kill(project):
    async with project.chat() as chat:
        await chat.tool("write_file", path="tool", content="t")
        for name in ("cancelled", "killed"):
            op = await chat.start("run_shell", command=f"echo x >{name}; echo ready; sleep 600")
            await chat.wire.event("output", op=op)
            if name == "cancelled":
                assert name in await chat.files()  # while it runs
                await chat.call("op.cancel", op=op)
                assert "Changed in the draft: cancelled" in (await chat.outcome(op))["text"]
                await chat.says("mkdir out; echo o >out/o; git add tool; git commit -qm agent")
        project.server.kill()
    project.server.start()
    async with project.chat(chat.id) as chat:
        page = await chat.call("draft.get")
        assert {"cancelled", "tool"} <= {each["path"] for each in page["files"]}
        assert [each["subject"] for each in page["commits"]] == ["agent"]
        assert page["ignored"] == [{"path": "out", "files": 1, "bytes": 2}]
        await chat.call("chat.delete")
        await eventually(lambda: not list(project.server.state.glob("drafts/*")))


async def test_the_patch_is_one_that_git_applies(project):
    async with project.server.connect(binary=True) as wire, project.chat() as chat:
        await chat.says(ALL_KINDS)
        patch = await wire.call("draft.patch", chat=chat.id)
        subprocess.run(["git", "apply"], input=patch["patch"], cwd=project.root, check=True)
        assert (patch["left_out"], await chat.kinds()) == (["large"], {"large": "create"})


async def test_ignored_output_is_taken_by_the_folder(project):
    project.person("mkdir -p out/old; echo keep >out/keep; echo old >out/old/x")
    async with project.chat() as chat:
        await chat.says(
            "mkdir out/pkg; echo p >out/pkg/p; ln -s pkg/p out/bin; rm -r out/old; echo s >s.local"
        )
        assert [each["path"] for each in (await chat.call("draft.get"))["ignored"]] == ["out", "s.local"]
        id = await chat.accept(ignored=["out"])
        assert (
            project.person("cat out/bin out/keep; ls out; test ! -e s.local") == "p\nkeep\nbin\nkeep\npkg\n"
        )
        assert [each["path"] for each in (await chat.call("draft.get"))["ignored"]] == ["s.local"]
        await chat.call("change.undo", id=id)
        assert project.person("ls out; cat out/old/x") == "keep\nold\nold\n"


@pytest.mark.parametrize("kind", ["copy"])
async def test_a_virtualenv_from_a_copy_says_what_to_run(project):
    async with project.chat() as chat:
        await chat.says("mkdir .venv; echo home = /usr >.venv/pyvenv.cfg")
        (output,) = (await chat.call("draft.get"))["ignored"]
        assert "python3 -m venv .venv" in output["advice"]


async def test_a_person_tries_the_draft_in_a_shell_and_with_a_command(project):
    async with project.chat() as chat:
        await chat.says("echo agent >b")
        shell = [STAGEDOOR, "shell", "--state", project.server.state, chat.id, "--"]
        script = "cat b; echo mine >mine; exit 3"
        done = subprocess.run([*shell, "sh", "-c", script], capture_output=True, text=True)
        assert (done.stdout, done.returncode) == ("agent\n", 3)
        for in_draft, text in ((True, "agent\n"), (False, "b\n")):
            sent = await chat.call("input.send", text="$ cat b", in_draft=in_draft)
            assert (await chat.outcome(sent["op"]))["stdout"] == text
        assert await chat.kinds() == {"b": "edit", "mine": "create"}
        assert project.person("cat a") == LINES and not (project.root / "mine").exists()


@one_kind
async def test_the_agent_token_works_in_a_draft_and_decides_nothing(project):
    async with project.server.connect(project.server.agent_token) as wire:
        chat = Chat(wire, (await wire.call("chat.create", draft=True))["chat"])
        assert (await chat.tool("write_file", path="new", content="x"))["status"] == "ok"
        version = (await chat.call("draft.get"))["version"]
        for method, params in (
            ("draft.accept", {"version": version}),
            ("draft.discard", {"version": version}),
            ("draft.branch", {"version": version, "name": "n"}),
            ("draft.enter", {}),
            ("chat.rewind", {"op": "t"}),
        ):
            assert await chat.refusal(method, **params) == "forbidden"
        async with project.chat(chat.id) as person:
            await chat.start("write_file", path=".git/hooks/pre-commit", content="x")
            assert (await waiting(person))[0]["path"] == ".git/hooks/pre-commit"


@one_kind
@pytest.mark.parametrize("name", ["manifest", "contents"])
async def test_files_outlast_damage_to_what_describes_them_and_do_not_land_unasked(project, name):
    async with project.chat() as chat:
        await chat.says("sed -i 1s/.*/one/ a")
    project.server.stop()
    (project.server.state / "drafts" / chat.id / name).write_bytes(b"")
    project.person("sed -i 20s/.*/mine/ a")
    project.server.start()
    async with project.chat(chat.id) as chat:
        assert (await chat.decide("accept"))["result"] == "conflict"
        await chat.accept(files=[{"path": "a", "hunks": [0]}])
    assert project.person("sed -n '1p;20p' a") == "one\nmine\n"


@one_kind
@pytest.mark.parametrize(
    ("agent", "person", "hidden"),
    [("mkdir n; echo x >n/x", "echo mine >n", "n"), ("echo x >n", "mkdir n; echo mine >n/y", "n/y")],
)
async def test_a_file_of_the_persons_that_the_drafts_work_would_replace_is_a_clash(
    project, agent, person, hidden
):
    async with project.chat() as chat:
        await chat.says(agent)
        project.person(person)
        await chat.says("true")
        files = await chat.files()
        assert (files[hidden]["kind"], files[hidden]["conflict"]) == ("delete", True)
        assert (await chat.decide("accept"))["result"] == "conflict"
        await chat.decide("discard")
        assert await chat.says(f"cat {hidden}") == "mine\n"


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize(
    ("agent", "person", "path", "is_clash"),
    [
        ("mkdir t; echo 1 >t/ours; mv t new", "mkdir new; echo 2 >new/theirs", "new/theirs", False),
        ("rm -r d; echo 1 >d", "echo 2 >d/theirs", "d/theirs", True),
        ("mkdir new; echo 1 >new/ours", "echo 2 >new", "new", True),
    ],
)
async def test_a_later_file_of_the_persons_never_passes_for_one_that_the_agent_deleted(
    project, agent, person, path, is_clash, is_stopped
):
    async with project.chat() as chat:
        await chat.says(agent)
        await chat.says("true")
    if is_stopped:
        project.server.stop()
    project.person(person)
    if is_stopped:
        project.server.start()
    async with project.chat(chat.id) as chat:
        await chat.says("true")
        files = await chat.files()
        assert files[path]["conflict"] if is_clash else path not in files


@one_kind
async def test_a_later_page_does_not_vouch_for_an_earlier_one(project):
    async with project.chat() as chat:
        await chat.says("seq 5001 | xargs touch")
        first = await chat.call("draft.get")
        await chat.says("echo unseen >1")
        last = await chat.call("draft.get", cursor=first["next"])
        assert len({each["path"] for each in first["files"] + last["files"]}) == 5001 and "next" not in last
        assert await chat.refusal("draft.accept", version=last["version"]) == "stale_draft"


async def test_ignored_output_is_flagged_and_taken_only_as_it_was_listed(project):
    project.person("echo .envrc >>.gitignore; mkdir out; echo mine >out/mine")
    async with project.chat() as chat:
        await chat.says("echo x >.envrc; rm -r out; mkdir -p out/a/b; cd out; touch a/b/deep $(seq 1000)")
        page = await chat.call("draft.get")
        envrc, out = page["ignored"]
        assert "run code" in envrc["warning"] and "deletes 1 of" in out["warning"]
        await chat.says("echo unseen >out/a/b/deep")
        assert await chat.refusal("draft.accept", version=page["version"], ignored=["out"]) == "stale_draft"
        await chat.accept(ignored=["out"])


@one_kind
async def test_a_draft_is_as_it_was_once_the_person_or_the_folder_is_back(project):
    project.person("git switch -qc other; git rm -q b; echo other >a; git commit -qam other; git switch -q -")
    async with project.chat() as chat:
        await chat.says("sed -i 1s/.*/one/ a; mv b .stagedoor-notes")
        before = (await chat.call("draft.patch"))["patch"]
        project.person("git switch -q other")
        assert (await chat.files())["a"]["conflict"]
        project.person("git switch -q main")
        away = project.root.rename(project.root.with_name("away"))
        assert await chat.refusal("draft.get") == "draft_failed"
        away.rename(project.root)
        assert (await chat.call("draft.patch"))["patch"] == before
        await chat.accept()
    assert project.person("head -1 a; cat .stagedoor-notes; ls") == "one\nb\na\nd\n"
