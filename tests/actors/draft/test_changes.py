import os

import pytest

from stagedoor.actors.change import Content
from stagedoor.actors.workspace.changes import Refusal


def kinds(changes):
    return [(path, change.kind) for path, change in changes.items()]


async def test_every_kind_of_change_is_offered_and_none_lands(stage):
    changes = await stage.run(
        "sed -i s/a/A/ a; rm d/b; chmod 755 d/e/c; mkdir -p n/m; printf '\\0\\377' >n/m/bin; ln -s a link"
    )
    assert kinds(changes) == [
        ("d/b", "delete"),
        ("a", "edit"),
        ("d/e/c", "edit"),
        ("link", "create"),
        ("n/m/bin", "create"),
    ]
    assert (changes["a"].before.data, changes["a"].after.data) == (b"a\n", b"A\n")
    assert changes["d/e/c"].after == Content(b"c\n", 0o755)
    assert changes["link"].after == Content(b"a", link=True)
    assert (changes["n/m/bin"].after.data, changes["n/m/bin"].folders) == (b"\0\xff", ("n", "n/m"))
    assert not any(change.contested for change in changes.values())
    assert stage.user("git status --porcelain --ignored") == ""
    assert await stage.says("cat a d/b; ls") == "a\nb\na\nd\ntracked.log\n"


async def test_touching_is_no_change(stage):
    stage.user("head -c 5000 /dev/zero >big")
    assert await stage.run("touch a big; cp d/b x; mv x d/b") == {}


async def test_folders_removed_remade_and_swapped_with_files(stage):
    changes = await stage.run("rm -r d; mkdir d; echo b >d/b")
    assert (kinds(changes), changes["d/e/c"].folders) == ([("d/e/c", "delete")], ("d/e",))
    changes = await stage.run("rm -r d a; echo file >d; mkdir a; echo x >a/x")
    assert list(changes) == ["a", "d/b", "d/e/c", "a/x", "d"]
    assert (changes["d/e/c"].folders, changes["a/x"].folders) == (("d", "d/e"), ("a",))


async def test_what_cannot_be_reviewed_is_refused_by_name(stage):
    view = await stage.open()
    await stage.execute(view, "mkfifo pipe; head -c 1001 /dev/zero >big; touch $(printf 'caf\\351')")
    assert (await view.collect()).paths == ["big", "caf\\xe9", "pipe"]
    for path, cause in (("big", "file_bytes"), ("caf\\xe9", "UTF-8"), ("pipe", "a pipe")):
        with pytest.raises(Refusal, match=cause):
            await view.change(path)
    await view.close()


async def test_files_that_a_command_locked_are_read_and_removed(stage):
    changes = await stage.run("mkdir n out; echo x >n/x; echo o >out/o; chmod 0 n/x n; chmod 500 out")
    assert changes["n/x"].after == Content(b"x\n", 0)
    await stage.drafts.forget("one")
    assert not list(stage.state.glob("drafts/*"))


async def test_symlinks_are_not_followed(stage, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "b").write_text("private")
    changes = await stage.run(f"rm -r d; ln -s {outside} d; ln -s {outside} x.log")
    assert kinds(changes) == [("d/b", "delete"), ("d/e/c", "delete"), ("d", "create")]
    await stage.run("rm x.log; mkdir x.log; echo new >x.log/b")
    stage.user(f"ln -s {outside} via")
    assert (await stage.run("rm via; mkdir via; echo new >via/b"))["via/b"].before is None
    assert await stage.says("cat x.log/b") == "new\n"
    await stage.drafts.forget("one")
    assert (os.listdir(outside), (outside / "b").read_text()) == (["b"], "private")


async def test_an_edit_during_the_command_contests_and_a_later_one_is_not_the_base(stage):
    async with stage.live() as (view, tell):
        await tell("echo agent | tee -a a d/b d/e/c")
        stage.user("echo user >>a; rm d/e/c")
        await view.collect()
        stage.user("echo user >>d/b")
        assert (await view.change("a")).contested
        assert (await view.change("d/e/c")).contested
        assert (await view.change("d/b")).before.data == b"b\n"


async def test_an_absolute_link_into_the_workspace_names_the_real_folder(stage):
    stage.user("ln -s $PWD/d/b old")
    changes = await stage.run("ln -s $PWD/a link; mv old new")
    assert changes["link"].after == Content(os.fsencode(stage.root / "a"), link=True)
    assert changes["new"].after == changes["old"].before
