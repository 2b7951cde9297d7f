"""Overlays that outlive the commands in them."""

import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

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
    with held.popen("sh", "-c", "cat file; read _; cat file ours") as job:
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
