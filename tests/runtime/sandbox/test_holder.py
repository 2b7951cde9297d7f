"""Overlays that outlive the commands in them."""

import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from stagedoor.runtime.sandbox import landlock, mounts
from stagedoor.runtime.sandbox.holder import Holder, Layer

PYTHON = os.path.realpath(sys.executable)


def test_writes_stay_in_the_upper_folder_from_one_mount_to_the_next(held):
    for name in ("gone", "kept"):
        (held.root / name).write_text(name)
    assert held.says("pwd; echo one >new; rm gone; ls state*") == f"{held.root}\n"
    assert ((held.root / "gone").exists(), (held.root / "new").exists()) == (True, False)
    os.kill(held.holder.pid, signal.SIGKILL)
    held.holder.stop()
    (held.upper / "new").write_text("two ")
    held.start()
    assert held.says("cat new kept; test -e gone && echo back") == "two kept"


def test_a_running_command_sees_writes_from_outside_and_the_real_folder_after_a_remount(held):
    (held.root / "file").write_text("old\n")
    with held.popen("sh", "-c", "echo $(cat file); read _; cat file ours") as job:
        assert job.stdout.readline() == "old\n"
        Path(held.holder.top(str(held.root)), "ours").write_text("ours\n")
        (held.root / "next").write_text("new\n")
        (held.root / "next").replace(held.root / "file")
        held.holder.remount()
        assert job.communicate("\n")[0] == "new\nours\n"
    assert not (held.root / "ours").exists()


def test_a_further_layer_is_shown_at_its_own_path(held, tmp_path):
    folders = [tmp_path / name for name in ("git", "upper", "work")]
    for folder in folders:
        folder.mkdir()
    held.start(Layer(*map(str, folders)))
    assert held.says(f"echo x >{folders[0]}/HEAD", writable=[tmp_path]) == ""
    assert (os.listdir(folders[0]), os.listdir(folders[1])) == ([], ["HEAD"])


def test_commands_without_network_reach_each_other_and_not_the_machine(held):
    serve = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1]); input()"
    with socket.create_server(("127.0.0.1", 0)) as own, held.popen(PYTHON, "-uISc", serve) as job:
        ports = (int(job.stdout.readline()), own.getsockname()[1])
        reach = "import socket; print(*(socket.socket().connect_ex(('127.0.0.1', p)) == 0 for p in {}))"
        assert held.says(f'{PYTHON} -ISc "{reach.format(ports)}"') == "True False\n"
        assert held.says(f'{PYTHON} -ISc "{reach.format(ports[1:])}"', network=True) == "True\n"
        job.communicate("\n")


def test_failures_name_their_cause(held):
    held.says("true", cwd=held.root / "missing")
    assert held.report.read_text() == f"{held.root}/missing: No such file or directory"
    with pytest.raises(OSError, match="nowhere: No such file"):
        Holder(str(held.state / "other"), [Layer(str(held.root), "/nowhere", "/nowhere")])
    os.kill(held.holder.pid, signal.SIGKILL)
    with pytest.raises(OSError):
        held.holder.remount()


@pytest.mark.parametrize("killed", [False, True])
def test_a_visit_sees_the_overlay_and_ends_with_it(held, tmp_path, killed):
    held.says("echo drafted >file")
    argv = [*held.holder.visit(), "sh", "-c", f"touch {tmp_path}/free; cat file; read _"]
    with subprocess.Popen(argv, cwd=held.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as visit:
        assert visit.stdout.readline() == b"drafted\n"
        if killed:
            os.kill(held.holder.pid, signal.SIGKILL)
        held.holder.stop()
        assert (visit.poll(), (tmp_path / "free").exists()) == (-signal.SIGHUP, True)


def test_it_outlives_the_thread_that_started_it_and_dies_with_the_process(held):
    held.holder.stop()
    code = (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from stagedoor.runtime.sandbox.holder import Holder, Layer\n"
        "with ThreadPoolExecutor() as pool:\n"
        f"    holder = pool.submit(Holder, {str(held.state)!r}, {held.layers!r}).result()\n"
        "holder.remount(); print(holder.pid, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as one:
        holder = os.pidfd_open(int(one.stdout.readline()))
        one.kill()
    assert select.select([holder], [], [], 30)[0]
    os.close(holder)


def test_a_folder_of_the_real_disk_can_be_renamed(held):
    for path in ("a/sub/f", "a/g", "full/h", "b/i"):
        (held.root / path).parent.mkdir(parents=True, exist_ok=True)
        (held.root / path).write_text(path)
    (held.root / "a/link").symlink_to("g")
    (held.root / "a/sub").chmod(0o550)
    script = """
import errno, os
for target in ("full", "a/sub/in", "full/h", "/tmp/a"):
    try: os.rename("a", target)
    except OSError as error: print(errno.errorcode[error.errno])
os.rename("a/", "new", src_dir_fd=os.open(".", 0))
os.rename(os.path.abspath("b"), "new/b")
print(oct(os.stat("new/sub").st_mode), open("new/link").read(), open("new/sub/f").read(), os.listdir("new/b"))
print(os.path.exists("a"), os.path.exists("b"))
"""
    with held.popen(PYTHON, "-ISc", script) as command:
        said = command.communicate()[0].splitlines()
    assert said == ["ENOTEMPTY", "EINVAL", "ENOTDIR", "EXDEV", "0o40550 a/g a/sub/f ['i']", "False False"]
    assert sorted(os.listdir(held.root / "a")) == ["g", "link", "sub"]


def test_a_rename_that_cannot_be_finished_moves_nothing(held):
    (held.root / "a").mkdir()
    for name in "bcdefg":
        (held.root / "a" / name).touch()
    rename = f'{PYTHON} -ISc \'import os; os.rename("a", "z")\' 2>/dev/null || echo a/* z*'
    assert held.says(rename, hidden=[held.root / "a/d"]) == "a/b a/c a/d a/e a/f a/g z*\n"


def test_a_cache_is_read_warm_and_written_privately_unless_it_is_listed(held):
    cache = Path.home() / ".npm"
    (cache / "shared").mkdir(parents=True)
    (cache / "warm").write_text("warm\n")
    held.start()
    script = "cd ~/.npm; echo more >>warm; cat warm; touch shared/x; echo $npm_config_cache $CARGO_HOME"
    assert held.says(script, writable=[cache / "shared"]) == "warm\nmore\n/tmp/.cache/cargo_home\n"
    assert ((cache / "warm").read_text(), os.listdir(cache / "shared")) == ("warm\n", ["x"])
    held.says("echo listed >~/.npm/warm", writable=[Path.home()])
    assert (cache / "warm").read_text() == "listed\n"


def test_what_is_protected_in_a_writable_folder_cannot_be_changed_or_replaced(held, tmp_path):
    folder = tmp_path / "agent"
    (folder / "hooks").mkdir(parents=True)
    (folder / "settings").write_text("mine")
    (folder / "link").symlink_to("settings")
    script = f"cd {folder}; echo x >settings; touch hooks/h login; mv hooks h; rm settings link; cat link"
    said = held.says(f"exec 2>&-; {script}", writable=[folder], protected=list(folder.iterdir()))
    assert said == "mine"
    assert sorted(path.name for path in folder.rglob("*")) == ["hooks", "link", "login", "settings"]


def test_without_network_a_socket_bound_by_a_relative_path_does_not_answer(held, tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "TEMP_FOLDERS", ())  # so that the socket is in sight
    monkeypatch.chdir(tmp_path)
    with socket.create_server("s", family=socket.AF_UNIX):
        reach = (
            f"{PYTHON} -ISc \"from socket import *; print(socket(AF_UNIX).connect_ex('{tmp_path}/s') == 0)\""
        )
        assert held.says(reach, network=True) == "True\n"
        assert held.says(reach) == "False\n"
        if landlock.version() >= landlock.SOCKETS_VERSION:
            monkeypatch.chdir("/")
            assert held.says(reach) == "False\n"
