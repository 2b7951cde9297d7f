"""The agent's commits come home as a branch."""

import pytest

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
