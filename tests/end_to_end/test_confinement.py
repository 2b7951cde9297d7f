"""What a draft's commands cannot reach, and the ordinary tools that work there all the same."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from stagedoor.actors.draft.places import copies_folder, remove_orphans
from tests.support.server import STAGEDOOR, Server, wait_until
from tests.support.site import GIT, sh

PYTHON = os.path.realpath(sys.executable)


@pytest.fixture(params=["overlay", "copy"])
def kind(request):
    return request.param


@pytest.fixture
def short():
    """A folder with room in its path for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


async def says(chat, command):
    outcome = await chat.tool("run_shell", command=command)
    assert outcome.get("exit_code") == 0, outcome["text"]
    return outcome["stdout"]


def lay(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{name}\n")


async def test_what_runs_unasked_gets_no_credential_and_no_way_out(serve, root, kind, tmp_path, short):
    home = Path.home()
    lay(home, ".ssh/id", ".netrc", ".aws/keys", "diary/today", "notes")
    (home / ".gitconfig").write_text("[commit]\ngpgsign = true\n")
    (home / ".npmrc").write_text("registry=http://localhost/\n//localhost/:_authToken=secret\n")
    sh("git init -q", root)
    # The workspace, the state and the home folder all lie in what is writable.
    config = f'[view]\nkind = "{kind}"\nwritable = ["{tmp_path}"]\nhide = ["~/diary"]\nshow = ["~/.aws"]\n'
    config += f'[shell]\nallow = ["cat {home}/.ssh/id $", "head"]\n'
    server = serve(config, env={"SSH_AUTH_SOCK": f"{short}/agent"})
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{short}/agent'); print('agent')"
    look = f'cd; cat .ssh/id .netrc diary/today .aws/keys; {PYTHON} -ISc "{connect}"; true'
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(f"{short}/agent")
        agent.listen()
        async with server.connect() as wire:
            chat = await wire.chat(mode="sandboxed", draft=True)
            protection = (await chat.call("chat.watch"))["protection"]
            assert (protection["kind"], protection["confined"]) == (kind, True)
            assert await says(chat, look) == ".aws/keys\n"
            assert await says(chat, f"cat {server.config} {server.state}/server.json; true") == ""
            await says(chat, f"echo x >{root}/new; echo x >~/notes && ! kill -0 {server.process.pid}")
            assert not (root / "new").exists() and (home / "notes").read_text() == "x\n"
            assert (
                await says(chat, "cat ~/.npmrc $npm_config_userconfig; true")
                == "registry=http://localhost/\n"
            )
            await says(chat, f"{GIT} commit -q --allow-empty -m Unsigned")
            assert "`[view] writable`" in (await chat.tool("run_shell", command="touch ~/.ssh/new"))["text"]

            await chat.call("chat.set_mode", mode="auto")
            assert await says(chat, f"head {home}/.ssh/id; true") == ""
            await chat.call("chat.set_mode", mode="supervised")
            assert (await chat.tool("run_shell", command=f"head {home}/.ssh/id"))["stdout"] == ""
            assert await says(chat, f"cat {home}/.ssh/id") == ".ssh/id\n"
            assert not wire.seen("pending_added")
            await chat.answer(pending := await chat.stage("run_shell", command=look))
            everything = ".ssh/id\n.netrc\ndiary/today\n.aws/keys\nagent\n"
            assert (await chat.outcome(pending["op"]))["stdout"] == everything


@pytest.mark.parametrize("place", ["main/sub", "linked", "linked/sub"])
async def test_git_works_in_a_subfolder_and_in_a_linked_worktree(serve, root, kind, place):
    lay(root / "main", "top", "other/file", "sub/widgets/a")
    sh(f"git init -q; git add .; {GIT} commit -qm First; git worktree add -q ../linked", root / "main")
    real = "git log --all --format=%s; git status --porcelain; git worktree list"
    before = sh(real, root / place)
    widgets = "widgets" if place.endswith("sub") else "sub/widgets"
    async with serve(f'[view]\nkind = "{kind}"\n', roots=[root / place]).connect() as wire:
        chat = await wire.chat(mode="sandboxed", draft=True)
        assert await says(chat, "git status --porcelain") == ""
        await says(chat, f"git mv {widgets} parts && {GIT} commit -qam Move")
        log = await says(chat, "git status --porcelain; git show --format=%s --name-status")
        assert log.split() == [
            "Move",
            "R100",
            "sub/widgets/a",
            "sub/parts/a" if "sub" in place else "parts/a",
        ]
        assert [each["subject"] for each in (await chat.call("draft.get"))["commits"]] == ["Move"]
    assert sh(real, root / place) == before


@pytest.mark.parametrize("place", ["main", "linked"])
async def test_a_draft_follows_a_reftable_repository_until_it_commits(serve, root, kind, place):
    if subprocess.run(["git", "init", "-q", "--ref-format=reftable", root / "main"]).returncode:
        pytest.skip("needs git 2.45 or later")
    lay(root / "main", "a")
    sh(f"git add .; {GIT} commit -qm First; git worktree add -q ../linked", root / "main")
    where = "git branch --show-current; git log --format=%s; git status --porcelain"
    async with serve(f'[view]\nkind = "{kind}"\n', roots=[root / place]).connect() as wire:
        chat = await wire.chat(mode="sandboxed", draft=True)
        await says(chat, "touch a; git status")  # which gives the draft an index of its own
        sh(f"git switch -qc other; echo b >b; git add b; {GIT} commit -qm Second", root / place)
        assert await says(chat, where) == "other\nSecond\nFirst\n"
        stashed = await chat.tool("run_shell", command=f"echo x >a; {GIT} stash")
        assert "The stash stays" in stashed["text"]
        await says(chat, f"echo c >c; git add c; {GIT} commit -qm Mine")
        sh(f"{GIT} commit -q --allow-empty -m Theirs; git pack-refs --all", root / place)
        assert await says(chat, f"{where}; git stash list | wc -l") == "other\nMine\nSecond\nFirst\n1\n"
        assert [each["subject"] for each in (await chat.call("draft.get"))["commits"]] == ["Mine"]


async def test_a_copy_lies_where_tools_can_work_and_goes_with_its_chat(tmp_path):
    root, home = tmp_path / "My Project", tmp_path / "Application Support"
    lay(root, "src/mine.py")
    home.mkdir()
    sh(f"{PYTHON} -m venv --without-pip .venv; echo $PWD/src >$(echo .venv/lib/*)/site-packages/a.pth", root)
    server = Server(home, roots=[root], config='[view]\nkind = "copy"\n')
    server.start()
    try:
        async with server.connect() as wire:
            chat = await wire.chat(mode="sandboxed", draft=True)
            copy = Path((await says(chat, "pwd -P")).strip())
            assert " " not in str(copy) and len(str(copy)) < 80
            bind = f"import socket; socket.socket(socket.AF_UNIX).bind('$TMPDIR/{'x' * 40}')"
            await says(chat, f'{PYTHON} -ISc "{bind}"')
            edit = "echo 'print(2)' >src/mine.py; . .venv/bin/activate; python -c 'import mine'"
            assert await says(chat, edit) == "2\n"
            server.stop()
        (copy / "src/mine.py").unlink()  # as a cleaner of temp folders might
        server.start()
        async with server.connect() as wire:
            chat.wire = wire
            assert await says(chat, "cat src/mine.py") == "print(2)\n"
            await chat.call("chat.delete")
            assert not copy.exists()
    finally:
        server.stop()


async def test_a_copy_that_is_not_confined_says_so_and_asks(serve):
    server = serve('[view]\nkind = "copy"\nconfine = false\n')
    async with server.connect() as wire:
        chat = await wire.chat(mode="sandboxed", network="ask")
        assert not (await chat.call("chat.watch"))["protection"]["confined"]
        assert "cannot confine" in (await chat.stage("run_shell", command="true"))["remarks"][0]
    assert "FIX  Commands run in a copy" in server.cli("doctor", "--config", server.config).stdout


def test_the_doctor_finds_no_overlay_for_a_state_folder_that_lies_on_one(tmp_path, root):
    for name in ("lower", "upper", "work", "merged"):
        (tmp_path / name).mkdir()
    mount = "mount -t overlay overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work merged"
    doctor = f"cd {root}; {STAGEDOOR} doctor --state {tmp_path}/merged/state"
    said = sh(f"unshare -Urm sh -ec '{mount}; {doctor}'", tmp_path)
    assert "Landlock keeps" in said and "There is no overlay" in said, said
    assert "Overlay views work" not in said


async def test_its_owner_can_remove_the_state_of_a_stopped_server(serve, kind):
    lay(Path.home(), ".npm/cached")
    server = serve(f'[view]\nkind = "{kind}"\n')
    async with server.connect() as wire:
        await says(await wire.chat(mode="sandboxed", draft=True), "echo x > new")
    assert server.stop() == 0
    assert sh("find . -type d ! -perm -700", server.state) == ""


def test_another_server_clears_away_the_copies_of_a_lost_state_folder_once_they_are_unused(serve, tmp_path):
    server = serve('[view]\nkind = "copy"\n')
    copies = Path(copies_folder(str(server.state.resolve())))
    assert not copies.is_relative_to(server.state)
    server.state.rename(tmp_path / "out of sight")  # as it is for a server with other mounts
    remove_orphans(f"{tmp_path}/other", f"{tmp_path}/other/drafts")
    assert copies.exists()
    server.kill()
    remove_orphans(f"{tmp_path}/other", f"{tmp_path}/other/drafts")
    wait_until(lambda: not copies.exists())  # a third server may be at it
