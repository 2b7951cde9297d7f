"""A set lands wholly or not at all, whichever step fails or is the last before a crash."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stagedoor.actors.change import Change, Content, Transfer, seen
from stagedoor.actors.workspace.changes import Refusal, Wish
from stagedoor.actors.workspace.disk import RealDisk
from stagedoor.runtime.paths import parents
from tests.actors.workspace.driver import Project, numbered, refused

TEXT = numbered(9).encode()
EDITED = TEXT.replace(b"line 1", b"first")


class Killed(BaseException):
    pass


class FailingDisk(RealDisk):
    """Fails at its `step`th change. Once full it stays so, and takes no new file or folder."""

    def __init__(self, step=-1, fault=None):
        self.left, self.fault = step, fault

    def __getattribute__(self, name):
        if name in ("create", "overwrite", "rename", "remove", "make_folder", "remove_folder"):
            self.left -= 1
            if self.left == -1 or (self.left < -1 and self.fault and name in ("create", "make_folder")):
                raise self.fault
        return super().__getattribute__(name)

    def sync_folder(self, path):
        pass


@pytest.fixture(autouse=True)
def no_syncs(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def picture(root):
    def of(path):
        if path.is_symlink():
            return os.readlink(path)
        return None if path.is_dir() else (path.read_bytes(), path.stat().st_mode, path.stat().st_nlink)

    return {str(path.relative_to(root)): of(path) for path in root.rglob("*")}


def scene(folder, disk=None):
    """A project, and a set with a part of every kind."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "root").mkdir(parents=True)
    project = Project(folder / "root", disk=disk)
    for path in ("edit", "twin", "old/name", "pkg/a", "pkg/__pycache__/a.pyc", "flat", "big", "deps/old"):
        project.put(path, TEXT)
    os.link(project.root / "twin", project.root / "other twin")
    for path in ("big", "deps/lib/new", "fresh"):
        project.put(f"../export/{path}", "transferred")
    (folder / "export/deps/bin").symlink_to("lib/new")
    text = Content(TEXT)
    changes = [
        Change("old/name", text, None, ("old",)),
        Change("pkg/a", text, None, ("pkg",)),
        Change("flat", text, None),
        Change("edit", text, Content(EDITED)),
        Change("twin", text, Content(EDITED)),
        Change("new/deep/name", None, Content(TEXT, 0o755)),
        Change("pkg", None, Content(b"new", link=True)),
        Change("flat/inner", None, text),
    ]
    transfers = [
        Transfer(p, f"{folder}/export/{p}", seen(os.lstat(project.root / p))) for p in ("big", "deps")
    ]
    transfers.append(Transfer("made/fresh", f"{folder}/export/fresh", None))
    plan = project.plan_set([Wish(change) for change in changes], transfers)
    assert not plan.obstacles
    return project, plan.set


def land(project, change_set, ticket="t"):
    keep = f"{project.root.parent}/kept-{ticket}"
    way_back = project.swap_set(change_set, ticket, keep)
    project.conclude_set(change_set, ticket, keep, stands=True)
    return way_back


def test_a_set_lands_is_undone_and_lands_again(tmp_path):
    project, change_set = scene(tmp_path / "scene")
    before = {path: each for path, each in picture(project.root).items() if "__pycache__" not in path}
    way_back = land(project, change_set)
    after = picture(project.root)
    assert sorted(after) == [
        *("big", "deps", "deps/bin", "deps/lib", "deps/lib/new", "edit", "flat", "flat/inner", "made"),
        *("made/fresh", "new", "new/deep", "new/deep/name", "other twin", "pkg", "twin"),
    ]
    assert (project.get("other twin"), project.get("deps/bin"), after["pkg"]) == (
        EDITED,
        b"transferred",
        "new",
    )

    undo = project.plan_set([Wish(change.reversed()) for change in change_set.changes[::-1]], way_back)
    way_forth = land(project, undo.set, "undo")
    assert picture(project.root) == before
    land(project, project.plan_set([Wish(change) for change in change_set.changes], way_forth).set, "redo")
    assert picture(project.root) == after


def test_a_disk_that_fills_at_any_step_leaves_nothing_changed(tmp_path):
    for step in itertools.count():
        project, change_set = scene(tmp_path / "scene", FailingDisk(step, OSError(errno.ENOSPC, "full")))
        before = picture(project.root)
        try:
            project.swap_set(change_set, "t", "/dev/null/kept")
        except Refusal as refusal:
            assert refusal.code == "disk_full"
            assert picture(project.root) == before, step
        else:
            break
    assert step > 20


def test_a_crash_at_any_step_is_rolled_back_also_through_a_second_crash(tmp_path):
    for step in itertools.count():
        project, change_set = scene(tmp_path / "scene", FailingDisk(step, Killed()))
        before, is_whole = picture(project.root), False
        with pytest.raises(Killed):
            project.swap_set(change_set, "t", "/dev/null/kept")
            is_whole = True
            raise Killed
        for disk in (FailingDisk(step % 7, Killed()), FailingDisk(step % 13, Killed()), None):
            try:
                Project(project.root, disk=disk).conclude_set(change_set, "t", "/dev/null/kept", stands=False)
            except Killed:
                continue
        assert picture(project.root) == before, step
        if is_whole:
            break
    assert step > 20


def test_a_rollback_keeps_what_a_person_wrote_after_the_crash(tmp_path):
    project, change_set = scene(tmp_path / "scene")
    project.swap_set(change_set, "t", "/dev/null/kept")
    project.put("edit", EDITED.replace(b"line 9", b"mine"))
    project.put("new/deep/name", "mine")
    with refused("lost", "new/deep/name"):
        project.conclude_set(change_set, "t", "/dev/null/kept", stands=False)
    assert project.get("edit") == TEXT.replace(b"line 9", b"mine")
    assert (project.get("new/deep/name"), project.get("old/name"), project.get("big")) == (
        b"mine",
        TEXT,
        TEXT,
    )


@pytest.mark.parametrize("path", ["edit", "old/name", "big", "pkg/mine", "new/deep/name"])
def test_an_edit_after_the_plan_stops_the_whole_set(tmp_path, path):
    project, change_set = scene(tmp_path / "scene")
    project.put(path, "mine")
    before = picture(project.root)
    assert project.swap_set(change_set, "t", "/dev/null/kept") is None
    assert picture(project.root) == before
    obstacles = project.plan_set(
        [Wish(change) for change in change_set.changes], change_set.transfers
    ).obstacles
    assert {name: each.code for name, each in obstacles.items()} == {path.removesuffix("/mine"): "conflict"}


class CaseBlindDisk(RealDisk):
    def stat(self, path):
        return super().stat(self._stored(path))

    def read(self, path, max_bytes, offset=0):
        return super().read(self._stored(path), max_bytes, offset)

    def _stored(self, path):
        folder, name = os.path.split(path)
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return os.path.join(folder, next((each for each in names if each.lower() == name.lower()), name))


def test_a_name_changes_its_case_on_a_disk_that_ignores_case(root):
    project = Project(root, disk=CaseBlindDisk())
    project.put("Readme.md", TEXT)
    halves = Change("Readme.md", Content(TEXT), None), Change("README.md", None, Content(TEXT))
    assert project.standing(halves[1]).disk == "conflict"
    land(project, project.plan_set([Wish(half) for half in halves], []).set)
    assert (project.tree(), project.get("README.md")) == (["README.md"], TEXT)


NAMES = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
SIDES = st.sampled_from([Content(b"1\n", 0o644), Content(b"2\n", 0o755), Content(b"b", link=True)])
TREES = st.dictionaries(NAMES, SIDES, max_size=6).map(
    lambda files: {path: side for path, side in files.items() if files.keys().isdisjoint(parents(path))}
)


def grow(root, files):
    root.mkdir()
    for path, side in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        with RealDisk().create(str(root / path), side):
            pass
    return picture(root)


def changes_between(old, new):
    def only_in(one, other, path):
        shared = {folder for each in other for folder in parents(each)}
        return tuple(folder for folder in parents(path) if folder not in shared and path in one)

    changes = [
        Change(path, old.get(path), new.get(path), only_in(old, new, path) + only_in(new, old, path))
        for path in sorted({*old, *new})
        if old.get(path) != new.get(path)
    ]
    return sorted(changes, key=lambda change: change.after is not None)


@settings(max_examples=150)
@given(trees=st.lists(TREES, min_size=2, max_size=3), step=st.integers(0, 25))
def test_any_trees_follow_each_other_in_one_set_or_stay_as_they_were(tmp_path_factory, trees, step):
    folder = tmp_path_factory.mktemp("trees")
    before, after = grow(folder / "root", trees[0]), grow(folder / "oracle", trees[-1])
    project = Project(folder / "root")
    wishes = [Wish(change) for old, new in itertools.pairwise(trees) for change in changes_between(old, new)]
    plan = project.plan_set(wishes, [])
    assert not plan.obstacles
    if plan.set.changes:
        with suppress(Killed):
            Project(project.root, disk=FailingDisk(step, Killed())).swap_set(plan.set, "t", "/dev/null/kept")
        project.conclude_set(plan.set, "t", "/dev/null/kept", stands=False)
        assert picture(project.root) == before
        assert land(project, plan.set) == []
    assert picture(project.root) == after


@pytest.mark.skipif(sys.platform != "linux", reason="root gives up its powers as Linux lets it")
def test_folders_that_cannot_be_read_or_written_are_removed(tmp_path):
    (tmp_path / "top/inner/deep").mkdir(parents=True)
    (tmp_path / "top/inner/deep/file").touch()
    for folder, mode in (("top/inner/deep", 0o500), ("top/inner", 0), ("top", 0o100)):
        (tmp_path / folder).chmod(mode)
    script = """if True:
        from stagedoor.actors.workspace.set_writing import remove_tree
        from stagedoor.runtime.sandbox.launcher import drop_privileges
        drop_privileges()
        remove_tree("top")
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not (tmp_path / "top").exists()
