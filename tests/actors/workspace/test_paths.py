import os
import unicodedata

import pytest

from stagedoor.actors.change import Change, Content
from stagedoor.actors.workspace.disk import RealDisk
from stagedoor.protocol.tools import ListDirectory, OutlineFile, ReadFile
from tests.actors.workspace.driver import Project, refused


@pytest.fixture
def outside(root):
    folder = root.with_name(root.name + "-other")
    folder.mkdir()
    (folder / "file").write_text("private\n")
    return folder


def test_every_spelling_gives_the_real_path(project, root):
    project.put("src/a.txt", "a\n")
    (root / "link").symlink_to("src/a.txt")
    (root / "deep").symlink_to(root / "src")
    spellings = ["./src//a.txt", "src/../src/a.txt", "link", "deep/a.txt", "deep/../link", f"{root}/link"]
    for spelled in [*spellings, f"../{root.name}/src/a.txt"]:
        reading, proposal = project.read(ReadFile(path=spelled)), project.writing(spelled, "b\n")
        assert reading.path == proposal.change.path == "src/a.txt"
        assert reading.digest == proposal.before_digest


def test_a_disk_that_ignores_case_and_unicode_form(root):
    def fold(name):
        return unicodedata.normalize("NFD", name.lower())

    class Forgiving(RealDisk):
        def stat(self, path):
            folder, name = os.path.split(path)
            names = os.listdir(folder) if folder.startswith(str(root)) else []
            return super().stat(os.path.join(folder, next((n for n in names if fold(n) == fold(name)), name)))

    project = Project(root, disk=Forgiving())
    project.put("Src/Caf\u00e9.txt", "a\n")
    assert project.writing("sRC/cafe\u0301.TXT", "b\n").change.path == "Src/Caf\u00e9.txt"


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("", "blank_path"),
        (" \t", "blank_path"),
        ("a\0b", "bad_path"),
        ("a\ud800", "bad_path"),
        ("x" * 300, "bad_path"),
        ("new/" + "x" * 300, "bad_path"),
        ("a/" * 3000 + "b", "bad_path"),
        ("loop", "bad_path"),
        (".", "is_directory"),
        ("folder", "is_directory"),
        ("file/below", "not_a_directory"),
        ("file/", "not_a_directory"),
        ("pipe", "not_text"),
        ("../project-other/file", "outside_workspace"),
        ("../project-other/file/below", "outside_workspace"),
        ("out/file", "outside_workspace"),
        ("out/new", "outside_workspace"),
        ("missing/../out/file", "outside_workspace"),
        ("dangling-out", "outside_workspace"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_bad_paths_have_named_errors(project, root, outside, path, code):
    project.put("file", "x")
    (root / "folder").mkdir()
    (root / "loop").symlink_to("loop")
    (root / "out").symlink_to(outside)
    (root / "dangling-out").symlink_to(outside / "new")
    os.mkfifo(root / "pipe")
    for call in (
        lambda: project.text(path),
        lambda: project.text(path, offset=1),
        lambda: project.read(OutlineFile(path=path)),
        lambda: project.writing(path, "x"),
        lambda: project.editing(path, ("a", "b")),
    ):
        with refused(code):
            call()


def test_what_is_missing_is_not_found(project, root):
    (root / "dangling").symlink_to("nowhere")
    for call in (project.text, project.deleting, lambda path: project.editing(path, ("a", "b"))):
        with refused("not_found"):
            call("no/such")
    with refused("not_found"):
        project.text("dangling")
    with refused("is_directory"):
        project.writing("new/", "x")
    assert project.writing("dangling", "x").change.path == "nowhere"


def test_with_the_guard_off_outside_paths_are_absolute(root, outside):
    project = Project(root, path_guard=False)
    assert project.text("../project-other/file") == "private\n"
    plan = project.accept(project.writing("../project-other/new/file", "x"))
    assert plan.change.path == f"{outside}/new/file"
    project.undo(plan)
    assert os.listdir(outside) == ["file"]


@pytest.mark.parametrize("guard", [True, False])
def test_hidden_paths_are_out_of_every_tools_reach(root, guard):
    project = Project(root, path_guard=guard, hidden=[str(root / "state"), str(root / "config.toml")])
    project.put("state/server.json", "token")
    project.put("stately", "token")
    (root / "link").symlink_to("state")
    for call in (
        lambda: project.text("link/server.json"),
        lambda: project.writing("config.toml", "x"),
        lambda: project.deleting("state/server.json"),
        lambda: project.read(ListDirectory(path="state")),
        lambda: project.search("token", path="state"),
        lambda: project.describe(Change("state/new", None, Content(b"x"))),
    ):
        with refused("outside_workspace"):
            call()
    assert project.attempt(Change("state/new", None, Content(b"x"))).code == "outside_workspace"
    assert project.read(ListDirectory()).text == "link\nstately"
    assert project.search("token") == ["stately:1:token"]


def test_a_parent_swapped_for_a_symlink_stops_the_write(project, root, outside):
    (root / "sub").mkdir()
    plan = project.plan(project.writing("sub/new", "x").change)
    (root / "sub").rmdir()
    (root / "sub").symlink_to(outside)
    assert project.attempt(plan.change).code == "outside_workspace"
    assert os.listdir(outside) == ["file"]
    (root / ".git").mkdir()
    (root / "sub").unlink()
    (root / "sub").symlink_to(".git")
    assert project.attempt(plan.change).code == "conflict"
    assert os.listdir(root / ".git") == []


def test_a_change_cannot_climb_out(project, outside):
    assert project.attempt(Change("../project-other/new", None, Content(b"x"))).code == "outside_workspace"


def test_writes_under_git_are_protected(project, root):
    project.put(".git/config", "x")
    (root / "alias").symlink_to(".git")
    for path in (".git/config", "vendor/x/.GiT/hooks/pre-commit", "alias/hooks/a", "sub/.git"):
        assert project.writing(path, "y").protected
    for path in (".gitignore", ".github/ci.yml", "a.git/b"):
        assert not project.writing(path, "y").protected
