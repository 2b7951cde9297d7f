"""The agent's commits come home as a branch."""

import subprocess

import pytest

from tests.end_to_end.drafts.project import Working
from tests.support.server import STAGEDOOR

one_kind = pytest.mark.parametrize("kind", ["overlay"])
STANDING = "cat .git/HEAD .git/config; git ls-files --stage; git stash list; ls .git/hooks"


async def test_a_branch_has_the_commits_and_the_rest_but_not_the_persons_edits(project):
    project.person("sed -i 20s/.*/mine/ a; echo mine >mine; echo staged >d/c; git add d/c")
    before = project.tree(), project.person(STANDING)
    async with project.chat() as chat:
        await chat.says("git switch -qc work; echo agent >b; git commit -qm 'Fix b' b")
        await chat.says("sed -i 1s/.*/one/ a; echo new >new; mkdir out; echo o >out/o")
        (commit,) = (await chat.call("draft.get"))["commits"]
        tip = (await chat.decide("branch", name="fix/b", message="The rest"))["commit"]
        assert project.person("git rev-parse fix/b fix/b~").split() == [tip, commit["id"]]
        assert project.person("git log --format=%s fix/b") == "The rest\nFix b\nfirst\n"
        assert project.person("git diff --numstat main fix/b") == "1\t1\ta\n1\t1\tb\n1\t0\tnew\n"
        assert (project.tree(), project.person(STANDING)) == before
        assert (
            project.person("git fsck --no-dangling 2>&1; git branch --format='%(refname:short)'")
            == "fix/b\nmain\n"
        )
        version = await chat.version()
        for name, code in (("fix/b", "branch_exists"), ("main", "branch_exists"), ("-x", "invalid_params")):
            assert await chat.refusal("draft.branch", version=version, name=name) == code


@one_kind
async def test_nothing_that_a_drafts_git_names_is_run(project, tmp_path):
    ran = tmp_path / "ran"
    async with project.chat() as chat:
        await chat.says(
            f"echo x >b; git commit -qam agent; printf '#!/bin/sh\\ntouch {ran}\\n' >.git/run;"
            "chmod +x .git/run;"
            "for hook in reference-transaction post-index-change; do cp .git/run .git/hooks/$hook; done;"
            f"for key in core.fsmonitor filter.f.clean diff.external; do git config $key 'touch {ran}'; done;"
            "echo '* filter=f' >.gitattributes; echo y >b"
        )
        await chat.decide("branch", name="work")
        await chat.accept()
        project.person("git status; git diff")
        assert not ran.exists() and project.person("git show work:b") == "y\n"


@one_kind
async def test_a_forged_object_makes_no_branch(project):
    async with project.chat() as chat:
        await chat.says(
            "echo good >b; git commit -qam agent; at() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); };"
            "cp -f $(at $(echo evil | git hash-object -w --stdin)) $(at $(git rev-parse HEAD:b))"
        )
        assert await chat.refusal("draft.branch", version=await chat.version(), name="work") == "draft_failed"
        assert project.person("git branch --list work; git fsck --no-dangling 2>&1") == ""


async def test_with_draft_off_commits_and_output_come_home_all_the_same(project):
    async with project.chat(draft=False) as chat:
        outcome = await chat.run("echo agent >b; git commit -qam agent; mkdir out; echo o >out/o")
        assert outcome["kept"] == ["out", ".git"] and "makes a branch" in outcome["text"]
        project.person("echo mine >mine; git add mine")
        await chat.says("echo later >d/c")
        await chat.decide("branch", name="work")
        assert (
            project.person("git diff --name-only main work; git log --format=%s work~")
            == "b\nd/c\nagent\nfirst\n"
        )
        await chat.accept(ignored=["out"])
        assert project.person("cat out/o") == "o\n"


@one_kind
async def test_the_last_commit_takes_back_nothing_that_the_drafts_commits_have(project):
    project.person("sed -i 20s/.*/amended/ a; git commit -qam second; sed -i 10s/.*/mine/ a")
    async with project.chat() as chat:
        await chat.says("echo agent >b; git commit -q --amend -m amended b")
        await chat.call("change.undo", id=await chat.accept())
        await chat.says("sed -i 1s/.*/one/ a")
        await chat.accept()
        project.person("sed -i 1s/.*/mine/ a")
        await chat.says("sed -i 5s/.*/five/ a")
        await chat.decide("branch", name="work")
    assert project.person("git show work:a | sed -n '1p;5p;10p;20p'") == "one\nfive\n10\namended\n"
    assert project.person("git diff --name-only work~ work") == "a\n"


@one_kind
async def test_other_repositories_stay_out_of_a_branch_and_a_discard_leaves_no_git_state(project, tmp_path):
    project.person(
        f"git clone -q . {tmp_path}/lib; git -c protocol.file.allow=always submodule -q add {tmp_path}/lib;"
        "git commit -qm lib; git init -q nested; echo mine >my.local"
    )
    status = "git status --short; git stash list; git -C lib log --format=%s; ls"
    async with project.chat() as chat:
        await chat.says("echo agent | tee b lib/b nested/n")
        assert (await chat.decide("branch", name="work"))["left_out"] == ["lib/b", "nested/n"]
        assert project.person("git diff --name-only main work") == "b\n"
        await chat.says(
            "git -C lib commit -qam agent; git stash -q; echo x >x; git add x; git init -q new; rm my.local"
        )
        await chat.decide("discard")
        assert await chat.says(status) == project.person(status)


@one_kind
async def test_commits_stop_waiting_for_review_once_their_last_file_is_decided(project):
    async with project.chat() as chat:
        for method in ("accept", "discard"):
            await chat.says(f"echo {method} | tee a b; git commit -qam agent")
            for path, is_waiting in (("a", True), ("b", False)):
                await chat.decide(method, files=[{"path": path}])
                (listed,) = (await chat.wire.call("chat.list"))["chats"]
                assert bool(listed["draft"].get("commits")) == is_waiting


@one_kind
async def test_a_branch_of_a_fork_and_a_second_branch_have_all_of_the_work(project):
    async with project.chat() as chat:
        await chat.says("echo agent | tee b new; git add new; git commit -qm new new")
        await chat.accept(files=[{"path": "b"}])
        for _ in range(2):
            chat = Working(chat.wire, (await chat.call("chat.fork"))["chat"])
        await chat.decide("branch", name="one")
        await chat.says("rm new")
        await chat.decide("branch", name="two")
    assert project.person("git diff --name-only main one; git diff --name-only main two") == "b\nnew\nb\n"


@one_kind
async def test_commits_on_a_branch_that_the_agent_has_left_are_told_of(project):
    async with project.chat() as chat:
        version = await chat.version()
        outcome = await chat.run(
            "git branch same; git switch -qc side; echo x >b; git commit -qam x; git switch -q -"
        )
        assert "commits on side" in outcome["text"] and outcome["kept"] == [".git"]
        assert (await chat.call("draft.get"))["branches"] == ["side"]
        refused = subprocess.run(
            [STAGEDOOR, "chats", "delete", "--state", project.server.state, chat.id],
            input=b"",
            capture_output=True,
        )
        assert refused.returncode and b"on another branch" in refused.stderr
        assert await chat.refusal("draft.discard", version=version) == "stale_draft"
        await chat.decide("discard")
        assert "branches" not in await chat.call("draft.get")
