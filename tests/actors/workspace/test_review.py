import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stagedoor.actors.change import Change, Content
from tests.actors.workspace.driver import Project, mode_of, numbered, refused


def lines_of(text):
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + [rest] * bool(rest)


def apply_hunks(text, hunks):
    lines = lines_of(text)
    for hunk in reversed(hunks):
        place = slice(hunk.old_start - 1, hunk.old_start - 1 + hunk.old_count)
        assert "".join(lines[place]) == hunk.old_text
        lines[place] = [hunk.new_text]
    return "".join(lines)


texts = st.lists(st.sampled_from(["a\n", "b\n", "c\r\n", "é\n", "\n", "d", "\r", "\x0c"]), max_size=14).map(
    "".join
)
codecs = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])


@settings(max_examples=250)
@given(old=texts, new=texts, codec=codecs, data=st.data())
def test_any_choice_of_hunks_lands_exactly_and_can_be_undone(tmp_path_factory, old, new, codec, data):
    project = Project(Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp())))
    before, after = old.encode(codec), new.encode(codec)
    project.put("f", before)
    proposal = project.describe(Change("f", Content(before), Content(after)))
    detail = project.detail(proposal.change)
    hunks = detail.hunks
    assert (detail.old_text, detail.new_text, hunks) == (old, new, proposal.hunks)
    for hunk in hunks:
        assert "".join(lines_of(new)[hunk.new_start - 1 :][: hunk.new_count]) == hunk.new_text
        assert "".join(lines_of(old)[: hunk.old_start - 1]).endswith(hunk.before)
        assert hunk.index == 0 or hunk.before  # runs are maximal
    assert project.plan(proposal.change, range(len(hunks))).change.after.data == after
    assert project.plan(proposal.change, []).change.after.data == before
    kept = [hunk for hunk in hunks if data.draw(st.booleans())]
    plan = project.accept(proposal, [hunk.index for hunk in kept])
    assert project.get("f") == apply_hunks(old, kept).encode(codec)
    assert bool(plan.difference) == (project.get("f") != after)
    project.undo(plan)
    assert project.get("f") == before


@given(st.lists(st.tuples(st.sampled_from(["nobody", "agent", "user"]), st.integers(0, 2)), max_size=12))
def test_changes_to_different_lines_merge(tmp_path_factory, fates):
    def version(*editors):
        return "".join(
            "".join(f"{who} {n}.{i}\n" for i in range(count)) if who in editors else f"line {n}\n"
            for n, (who, count) in enumerate(fates)
        )

    project = Project(tmp_path_factory.getbasetemp())
    project.put("f", version())
    proposal = project.writing("f", version("agent"))
    project.put("f", version("user"))
    assert project.plan(proposal.change).change.after.data.decode() == version("agent", "user")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@settings(max_examples=50)
@given(old=texts, new=texts, gap=st.integers(0, 8))
def test_git_can_apply_the_diff(tmp_path_factory, old, new, gap):
    project = Project(Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp())))
    before, after = f"x\n{numbered(gap)}{old}".encode(), f"y\n{numbered(gap)}{new}".encode()
    project.put("f", before)
    diff = project.describe(Change("f", Content(before), Content(after))).diff
    subprocess.run(["git", "apply"], cwd=project.root, input=diff.encode(), check=True, capture_output=True)
    assert project.get("f") == after


@pytest.mark.parametrize("distinct", [3, 200, 10**9])
def test_large_files_keep_small_hunks(project, distinct):
    chance = random.Random(1)
    lines = [f"{chance.randrange(distinct)}\n" for _ in range(30_000)]
    old = "".join(lines)
    for at in range(5, 30_000, 2000):
        lines[at : at + 1] = ["new\n", "lines\n"]
    project.put("f", old)
    proposal = project.writing("f", "".join(lines))
    assert (proposal.added, proposal.removed) == (30, 15)
    assert apply_hunks(old, project.detail(proposal.change).hunks) == "".join(lines)


def test_large_unrelated_files_give_bounded_results(project):
    chance = random.Random(1)
    old, new = ("".join(f"{chance.randrange(50)}é\n" for _ in range(120_000)) for _ in range(2))
    project.put("f", old)
    proposal = project.writing("f", new)
    hunks = project.detail(proposal.change).hunks
    assert proposal.truncated
    assert proposal.hunks == hunks[: len(proposal.hunks)]
    assert proposal.hunk_count == len(hunks) <= 20_000
    assert 7000 < len(proposal.diff.encode()) <= 8192
    assert apply_hunks(old, hunks) == new


def test_the_model_is_told_what_differs(project):
    project.put("f", numbered(9))
    proposal = project.editing("f", ("line 1", "first"), ("line 9", "last"))
    assert project.plan(proposal.change).difference == ""
    assert "replaced" in project.plan(proposal.change, text="").difference
    project.put("f", numbered(9).replace("line 5", "mine"))
    assert project.detail(proposal.change).disk == "mergeable"
    plan = project.accept(proposal, [0])
    assert project.get("f").decode() == numbered(9).replace("line 5", "mine").replace("line 1", "first")
    assert plan.rebased
    for words in ("1 of 2 hunks", "edited since", "-last\n", "+mine\n"):
        assert words in plan.difference


@pytest.mark.parametrize(
    ("base", "proposed", "found", "words"),
    [
        ("a\nb\n", "a\nX\n", "0\na\nY\n", "line 3"),
        ("a\nb\n", "a\nX\nb\n", "a\nY\nb\n", "line 2"),
        ("a\nb\nc\n", "c\n", "a\nY\nb\nc\n", "line 2"),
        ("a\nb\n", "a\nX", "a\nb\nc\n", "line 3"),
        ("n=1\n", "n=2\n", "n=2\n", "already"),
        ("n=1\n\na\n", "n=2\n\na\n", "n=2\n\nb\n", "already"),
        ("a\nb\n", "X\nb\n", "\ufeffa\nb\n", "encoding"),
        ("a\n", "b\n", "a\n\0", "binary"),
        (None, "a\n", "b\n", "created"),
        (None, "a\n", "a\n", "created"),
        ("a\n", None, "a\nb\n", "edited"),
        ("a\n", None, None, "deleted"),
        ("a\n", "b\n", None, "deleted"),
    ],
)
def test_conflicts(project, root, base, proposed, found, words):
    if base is not None:
        project.put("f", base)
    proposal = project.deleting("f") if proposed is None else project.writing("f", proposed)
    assert project.detail(proposal.change).disk == "unchanged"
    if found is None:
        (root / "f").unlink()
    else:
        project.put("f", found)
    with refused("conflict", words):
        project.plan(proposal.change)
    assert words in project.detail(proposal.change).conflict
    assert project.attempt(proposal.change) is False
    assert project.tree() == ([] if found is None else ["f"])


def test_undo_keeps_later_edits_or_conflicts(project):
    project.put("f", "a\nb\n")
    plan = project.accept(project.editing("f", ("a", "A")))
    project.put("f", "AA\nb\n")
    with refused("conflict"):
        project.undo(plan)
    project.put("f", "A\nB\n")
    project.undo(plan)
    assert project.get("f") == b"a\nB\n"


def test_what_takes_no_merge(project):
    project.put("f", "a\n")
    binary = Change("f", Content(b"a\n"), Content(b"\0"))
    for change, hunks in (
        (project.deleting("f").change, [0]),
        (binary, []),
        (project.writing("f", "b").change, [1]),
    ):
        with refused("merge_not_applicable"):
            project.plan(change, hunks)


def test_a_create_merged_down(project):
    proposal = project.writing("new/f", "a\n")
    project.accept(proposal, [])
    assert project.tree() == []
    assert project.accept(proposal, text="").difference
    assert project.get("new/f") == b""


def test_a_contested_change_needs_a_choice(project):
    project.put("f", "user\n")
    change = Change("f", Content(b"user\n"), Content(b"command\n"), contested=True)
    with refused("conflict", "command"):
        project.plan(change)
    assert project.detail(change).disk == "conflict"
    assert project.plan(change, [0]).change.after.data == b"command\n"


def test_a_change_of_encoding_is_one_hunk(project):
    project.put("f", "a\nb\n".encode("utf-16"))
    proposal = project.describe(Change("f", Content(project.get("f")), Content(b"a\nb\n")))
    assert (proposal.hunk_count, proposal.encoding) == (1, "utf-8")
    assert "encoding" in proposal.remarks[0]
    assert project.plan(proposal.change, []).change.after.data == project.get("f")


def test_a_mode_change_merges_with_an_edit_and_a_chmod(project):
    file = project.put("f", "a\n")
    file.chmod(0o644)
    proposal = project.describe(Change("f", Content(b"a\n", 0o644), Content(b"a\n", 0o744)))
    assert proposal.remarks == ["Its mode changes from 0644 to 0744."]
    project.put("f", "mine\n").chmod(0o600)
    plan = project.accept(proposal)
    assert (project.get("f"), mode_of(file)) == (b"mine\n", 0o700)
    project.undo(plan)
    assert mode_of(file) == 0o600


@pytest.mark.parametrize("before", [None, Content(b"text\n", 0o640), Content(b"old", link=True)])
@pytest.mark.parametrize("after", [Content(b"\0\1", 0o755), Content(b"../elsewhere", link=True)])
def test_binary_files_and_links_land_whole(project, root, before, after):
    def found():
        if os.path.islink(root / "f"):
            return Content(os.readlink(root / "f").encode(), link=True)
        return Content(project.get("f"), mode_of(root / "f")) if (root / "f").exists() else None

    if before:
        assert project.attempt(Change("f", None, before)) is True
    proposal = project.describe(Change("f", before, after))
    assert (proposal.hunks, proposal.encoding) == ([], None)
    assert proposal.remarks
    assert project.detail(proposal.change).binary
    plan = project.accept(proposal)
    assert found() == after
    project.undo(plan)
    assert found() == before


def test_a_file_can_give_way_to_a_folder(project):
    project.put("a", "file\n")
    create = project.describe(Change("a/b", None, Content(b"x"), ("a",)))
    with refused("conflict", "not a folder"):
        project.plan(create.change)
    deleted = project.accept(project.deleting("a"))
    project.undo(project.accept(create))
    project.undo(deleted)
    assert project.get("a") == b"file\n"
