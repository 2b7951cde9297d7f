import errno
import itertools
import os
import shutil
from contextlib import contextmanager

import pytest

from stagedoor.actors.change import Content
from stagedoor.actors.workspace.changes import Latch, Refusal
from stagedoor.actors.workspace.disk import RealDisk
from stagedoor.actors.workspace.files import Write
from tests.actors.workspace.driver import Project, mode_of, numbered, refused

OLD = numbered(8)
NEW = OLD.replace("line 2", "the second line")
STEPS = ("create", "overwrite", "rename", "remove", "make_folder", "remove_folder", "sync_folder")


class Killed(BaseException):
    pass


class Watched(RealDisk):
    """A real disk that calls `hook(step, *arguments)` before each step that changes it."""

    def __init__(self, hook):
        self._hook = hook
        for step in STEPS:
            setattr(self, step, self._watch(hook, step, getattr(self, step)))

    @contextmanager
    def create(self, path, content, like=None):
        with super().create(path, content, like) as faithful:
            yield faithful
            self._hook("sync", path)

    @staticmethod
    def _watch(hook, step, call):
        def watched(*arguments, **options):
            hook(step, *arguments)
            return call(*arguments, **options)

        return watched


def failing_at(number, error):
    """A disk whose numbered step is half done and then fails, and the steps that it saw."""
    steps = []

    def hook(step, path, content=None, *_):
        steps.append(step)
        if len(steps) == number:
            if isinstance(content, Content):
                with open(path, "r+b" if step == "overwrite" else "wb") as file:
                    file.write(content.data[:30])
            raise error

    return Watched(hook), steps


def prepare(root, kind):
    shutil.rmtree(root)
    root.mkdir()
    project = Project(root)
    if kind == "create":
        return project, project.writing("new/deep/f", NEW).change
    file = project.put("f", OLD)
    if kind == "linked":
        os.link(file, root / "twin")
    return project, (project.deleting("f") if kind == "delete" else project.writing("f", NEW)).change


def check_all_or_nothing(project, change, tree, landed):
    side = change.after if landed else change.before
    if side:
        assert project.get(change.path) == side.data
    if landed and change.kind != "edit":
        tree = ["new", "new/deep", "new/deep/f"] if side else []
    assert project.tree() == tree


@pytest.mark.parametrize("kind", ["create", "edit", "linked", "delete"])
def test_a_crash_at_any_step_recovers_to_the_truth(root, kind):
    for number in itertools.count(1):
        project, change = prepare(root, kind)
        tree = project.tree()
        disk, _ = failing_at(number, Killed())
        try:
            Project(root, disk=disk).attempt(change)
        except Killed:
            landed = project.recover(change, "ticket")
            check_all_or_nothing(project, change, tree, landed)
            assert project.recover(change, "ticket") == landed
        else:
            break
    assert number > 2


@pytest.mark.parametrize("kind", ["create", "edit", "linked", "delete"])
def test_a_full_disk_at_any_step_is_told_truly(root, kind):
    for number in itertools.count(1):
        project, change = prepare(root, kind)
        tree = project.tree()
        disk, steps = failing_at(number, OSError(errno.ENOSPC, "full"))
        result = Project(root, disk=disk).attempt(change)
        if len(steps) < number:
            break
        assert result is True or result.code == "disk_full"
        if result is True and steps[number - 1] == "remove":
            (root / ".stagedoor-ticket.old").unlink()
        check_all_or_nothing(project, change, tree, result is True)
    assert number > 2


@pytest.mark.parametrize("kind", ["create", "edit", "linked"])
@pytest.mark.parametrize("landed", [True, False])
@pytest.mark.parametrize("edit", [("line 7", "mine"), ("\nline 3", " # note\nline 3")])
def test_recovery_sees_through_a_later_edit(root, kind, landed, edit):
    project, change = prepare(root, kind)
    if landed:
        project.attempt(change)
    edited = (NEW if landed else "my own\n" if kind == "create" else OLD).replace(*edit)
    project.put(change.path, edited)
    assert project.recover(change, "ticket") == landed
    assert project.get(change.path).decode() == edited


def test_recovery_of_a_create_that_has_both_names(root):
    project, change = prepare(root, "create")
    os.link(project.put(change.path, NEW), root / "new/deep/.stagedoor-ticket.tmp")
    assert project.recover(change, "ticket")
    check_all_or_nothing(project, change, [], True)


@pytest.mark.parametrize("kind", ["create", "edit", "linked", "delete"])
def test_a_shut_latch_leaves_nothing(root, kind):
    project, change = prepare(root, kind)
    tree, latch = project.tree(), Latch()
    latch.shut()
    assert project.attempt(change, latch).code == "timed_out"
    check_all_or_nothing(project, change, tree, False)


@pytest.mark.parametrize(("kind", "when"), [("create", "rename"), ("edit", "create"), ("linked", "create")])
def test_a_save_during_the_write_wins(root, kind, when):
    project, change = prepare(root, kind)
    mine = OLD.upper()
    disk = Watched(lambda step, *_: step == when and project.put(change.path, mine))
    assert Project(root, disk=disk).attempt(change) is False
    assert project.get(change.path).decode() == mine
    assert not any(".stagedoor" in path for path in project.tree())


def test_a_batch_syncs_each_folder_once_and_survives_a_refusal(root):
    steps = []
    project = Project(root, disk=Watched(lambda step, *_: steps.append(step)))
    writes = [Write(project.writing(name, "x").change, name, Latch()) for name in "abc"]
    writes[1].latch.shut()
    first, second, third = project.write(writes)
    assert first is third is True
    assert isinstance(second, Refusal)
    assert steps.count("sync_folder") == 1


def test_a_batch_writes_all_then_syncs_all_then_renames_all(root):
    steps = []
    project = Project(root, disk=Watched(lambda step, *_: steps.append(step)))
    project.put("old", OLD)
    writes = [Write(project.writing(name, NEW).change, name, Latch()) for name in ("new", "old")]
    assert project.write(writes) == [True, True]
    assert steps == ["create", "create", "sync", "sync", "rename", "rename", "sync_folder"]


@pytest.mark.parametrize("second_lands", [True, False])
def test_a_new_folder_that_a_batch_shares_is_synced_or_removed(root, second_lands):
    synced = []
    project = Project(
        root, disk=Watched(lambda step, path, *_: step == "sync_folder" and synced.append(path))
    )
    writes = [Write(project.writing(f"new/{name}", "x").change, name, Latch()) for name in "ab"]
    for write in writes[: 1 if second_lands else 2]:
        write.latch.shut()
    assert [result is True for result in project.write(writes)] == [False, second_lands]
    assert project.tree() == (["new", "new/b"] if second_lands else [])
    assert str(root) in synced


def test_proposing_and_planning_touch_nothing(project):
    project.plan(project.writing("new/f", "x").change)
    assert project.tree() == []


def test_a_new_file_follows_the_umask_and_undo_takes_its_folders(project, root):
    (root / "old").mkdir()
    umask = os.umask(0o027)
    try:
        plan = project.accept(project.writing("old/new/f", "x"))
    finally:
        os.umask(umask)
    assert (mode_of(root / "old/new"), mode_of(root / "old/new/f")) == (0o750, 0o640)
    project.undo(plan)
    assert project.tree() == ["old"]


def test_mode_and_links_stay(project, root):
    file = project.put("f", "a\n")
    (root / "link").symlink_to("f")
    proposal = project.editing("link", ("a", "b"))
    file.chmod(0o751)
    project.accept(proposal)
    assert (os.readlink(root / "link"), project.get("f"), mode_of(file)) == ("f", b"b\n", 0o751)
    os.link(file, root / "twin")
    project.accept(project.writing("f", ""))
    assert project.get("twin") == b""
    assert project.tree() == ["f", "link", "twin"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_stays(project):
    file = project.put("f", "a\n")
    os.chown(file, 1234, 5678)
    file.chmod(0o2775)
    project.accept(project.writing("f", "b\n"))
    assert (file.stat().st_uid, file.stat().st_gid, mode_of(file)) == (1234, 5678, 0o2775)


def test_a_file_whose_owner_cannot_be_kept_is_written_in_place(root):
    class Unprivileged(RealDisk):
        @contextmanager
        def create(self, path, content, like=None):
            with super().create(path, content):
                yield like is None

    project = Project(root, disk=Unprivileged())
    inode = project.put("f", "a\n").stat().st_ino
    project.accept(project.writing("f", "b\n"))
    assert ((root / "f").stat().st_ino, project.get("f"), project.tree()) == (inode, b"b\n", ["f"])


def test_extended_attributes_stay(project):
    file = project.put("f", "a\n")
    try:
        os.setxattr(file, "user.note", b"kept")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    project.accept(project.writing("f", "b\n"))
    assert os.getxattr(file, "user.note") == b"kept"


def test_a_read_only_file_is_refused(project):
    file = project.put("f", "a\n")
    edit, delete = project.writing("f", "b\n"), project.deleting("f")
    file.chmod(0o444)
    assert project.attempt(project.plan(edit.change).change).code == "read_only"
    for call in (
        lambda: project.plan(delete.change),
        lambda: project.writing("f", "c"),
        lambda: project.deleting("f"),
    ):
        with refused("read_only"):
            call()
    assert project.get("f") == b"a\n"


def test_undoing_a_delete_restores_the_mode_and_the_folder(project, root):
    project.put("sub/f", "a\n").chmod(0o750)
    plan = project.accept(project.deleting("sub/f"))
    (root / "sub").rmdir()
    project.undo(plan)
    assert (project.get("sub/f"), mode_of(root / "sub/f")) == (b"a\n", 0o750)


@pytest.mark.parametrize("target", ["f", "missing", "..", "link"])
def test_deleting_a_symlink_takes_the_link(project, root, target):
    project.put("f", "a\n")
    (root / "link").symlink_to(target)
    plan = project.accept(project.deleting("link"))
    assert os.listdir(root) == ["f"]
    project.undo(plan)
    assert os.readlink(root / "link") == target
