"""What a process under Landlock and seccomp can do, on this kernel and as on Ubuntu 24.04's."""

import json
import os
import socket
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
import trio
from msgspec.structs import replace

from stagedoor.runtime.sandbox import landlock
from stagedoor.runtime.sandbox.confinement import ClosedNetwork, Confinement, confine
from stagedoor.runtime.sandbox.kept import RealProcesses
from stagedoor.runtime.sandbox.probe import probe
from stagedoor.runtime.sandbox.processes import Exit, Launch

pytestmark = pytest.mark.skipif(sys.platform != "linux" or landlock.version() < 3, reason="needs Landlock")
UBUNTU_24_04 = 4

ATTEMPTS = """
import ctypes, fcntl, json, os, resource, signal, socket, subprocess, sys
def tcp(port, host="127.0.0.1"): socket.create_connection((host, port), 5).close()
def unix(path): socket.socket(socket.AF_UNIX).connect(path)
def child(**options): return subprocess.Popen(["sleep", "60"], **options).pid
def worked(code):
    try:
        exec(code, globals())
    except OSError:
        return False
    return True
print(json.dumps([code for code in sys.argv[1:] if worked(code)]))
"""


@pytest.fixture(params=[None, UBUNTU_24_04])
def place(request, tmp_path):
    """A copy inside the hidden state folder, beside the person's own files."""
    copy, listeners = tmp_path / "state" / "a copy", tmp_path / "state" / "listeners"
    for folder in (copy, listeners):
        folder.mkdir(parents=True)
    (tmp_path / "state" / "token").write_text("secret")
    (tmp_path / "notes").write_text("mine")
    confinement = Confinement(
        writable=[str(copy)],
        hidden=[str(tmp_path / "state")],
        network=ClosedNetwork(str(listeners)),
        landlock_version=request.param,
    )

    def launch(*argv, **changes):
        return confine(Launch(argv, str(copy), dict(os.environ)), replace(confinement, **changes))

    def run(*argv, **changes):
        made = launch(*argv, **changes)
        return subprocess.run(made.argv, cwd=made.cwd, env=made.env, capture_output=True, text=True)

    def check(*, allowed=(), refused=(), **changes):
        done = run(sys.executable, "-IS", "-c", ATTEMPTS, *allowed, *refused, **changes)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout) == list(allowed)

    return SimpleNamespace(
        copy=copy, listeners=str(listeners), confinement=confinement, launch=launch, run=run, check=check
    )


def test_files_change_only_in_its_own_folder(place, tmp_path):
    notes = tmp_path / "notes"
    before = notes.stat()
    (place.copy / "link").symlink_to(notes)
    place.check(
        allowed=[
            "open('../../notes').read(); os.listdir('../..')",
            "os.makedirs('a/b'); open('a/b/f', 'w').write('x'); os.rename('a/b', 'c')",
            "os.chmod('c/f', 0o751); os.utime('c/f', (1, 2)); os.chown('c/f', os.getuid(), -1)",
            "os.fchmod(os.open('a', os.O_RDONLY), 0o701); os.utime(os.open('a', os.O_RDONLY), (3, 4))",
            "os.utime('link', (5, 6), follow_symlinks=False)",
            "os.setxattr('c/f', 'user.a', b'1'); os.setxattr('c/f', 'user.b', b'')",
            "os.removexattr('c/f', 'user.b')",
            "open('/dev/null', 'w').write('x')",
            "one, other = os.openpty(); os.write(other, b'x'); assert os.read(one, 1) == b'x'",
        ],
        refused=[
            "open('../token').read()",
            f"open('/proc/{os.getpid()}/environ').read()",
            f"open('/proc/{os.getpid()}/root{tmp_path}/state/token').read()",
            "open(f'/proc/{os.getppid()}/mem')",
            "open('../../new', 'w')",
            "open('link', 'a')",
            "os.truncate('link', 0)",
            "os.unlink('../../notes')",
            "os.link('../../notes', 'hard')",
            "os.chmod('link', 0o777)",
            "os.chmod('..', 0o777)",
            "os.fchmod(os.open('link', os.O_RDONLY), 0o777)",
            "os.chmod(f'/proc/self/fd/{os.open(\"link\", os.O_PATH)}', 0o777)",
            "os.utime('link', (1, 2))",
            "os.chown('link', os.getuid(), -1)",
            "os.setxattr('link', 'user.a', b'1')",
            "os.chmod('missing', 0o777)",
            "os.open(os.ttyname(os.openpty()[1]), os.O_RDONLY)",
        ],
    )
    assert notes.stat().st_ctime_ns == before.st_ctime_ns
    file, folder = (place.copy / "c/f").stat(), (place.copy / "a").stat()
    assert (file.st_mode & 0o777, file.st_mtime, folder.st_mode & 0o777, folder.st_mtime) == (
        0o751,
        2,
        0o701,
        4,
    )
    assert (place.copy / "link").lstat().st_mtime == 6
    assert os.listxattr(place.copy / "c/f") == ["user.a"]


def test_the_inner_of_two_paths_decides(place, tmp_path):
    for name in ("home/.ssh/key", "home/.ssh/known_hosts", "home/.cache/x"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    home = tmp_path / "home"
    place.check(
        allowed=[f"open('{home}/.cache/y', 'w')", f"open('{home}/.ssh/known_hosts')"],
        refused=[
            f"open('{home}/.ssh/key')",
            f"os.chmod('{home}/.ssh/key', 0)",
            f"os.rename('{home}/.ssh', '{home}/s')",
        ],
        writable=[str(home)],
        hidden=[f"{home}/.ssh"],
        readable=[f"{home}/.ssh/known_hosts"],
    )


def test_signals_reach_only_what_it_started(place):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other:
        place.check(
            allowed=[
                "os.kill(child(), signal.SIGKILL)",
                "os.killpg(child(start_new_session=True), signal.SIGKILL)",
                "signal.raise_signal(signal.SIGCONT); os.kill(0, signal.SIGCONT)",
                "resource.prlimit(os.getpid(), resource.RLIMIT_CORE, (0, 0))",
            ],
            refused=[
                f"os.kill({other.pid}, signal.SIGTERM)",
                f"os.killpg({other.pid}, signal.SIGTERM)",
                f"signal.pidfd_send_signal(os.pidfd_open({other.pid}), signal.SIGTERM)",
                f"resource.prlimit({other.pid}, resource.RLIMIT_CPU, (0, 0))",
                "os.kill(os.getppid(), signal.SIGKILL)",
            ],
        )
        assert other.poll() is None


def test_a_closed_network_leaves_its_own_servers_and_the_listed_ports(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    abstract = f"\0stagedoor-test-{os.urandom(8).hex()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as gate,
        socket.create_server(("127.0.0.1", 0)) as other,
        socket.create_server(("127.0.0.2", gate.getsockname()[1])),
        socket.create_server("relative.sock", family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
    ):
        listed, port = gate.getsockname()[1], other.getsockname()[1]
        outward = [
            f"tcp({port})",
            f"tcp({listed}, '127.0.0.2')",
            f"beside = socket.create_server(('127.0.0.3', {port})); tcp({port})",
            "unix('../../relative.sock')",
            "os.symlink('../../relative.sock', name := os.urandom(4).hex()); unix(name)",
            f"unix({abstract!r})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))",
            f"it = socket.socket(type=socket.SOCK_DGRAM); it.connect(('127.0.0.1', {listed})); it.send(b'')",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', socket.MSG_MORE, ('127.0.0.1', {port}))",
            "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)",
        ]
        place.check(
            allowed=[
                f"tcp({listed})",
                "own = socket.create_server(('127.0.0.1', 0)); tcp(own.getsockname()[1])",
                "assert own.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b'lo\\0'",
                "own = socket.create_server('own.sock', family=socket.AF_UNIX); unix('own.sock')",
                "socket.socketpair()",
                "socket.socket(type=socket.SOCK_DGRAM).bind(('', 0))",
            ],
            refused=[*outward, f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {port}))"],
            network=ClosedNetwork(place.listeners, [listed]),
        )
        place.check(allowed=outward, network=None)


async def test_a_command_reaches_the_server_of_another_in_the_same_draft_only(place, tmp_path):
    code = (
        "import socket, sys; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1]); input()"
    )
    async with RealProcesses(1).spawn(place.launch(sys.executable, "-uIS", "-c", code), stdin=True) as job:
        port = int((await job.stdout.receive_some()).split()[0])
        assert await job.listening() == {port: "127.0.0.1"}
        place.check(allowed=[f"tcp({port})"])
        place.check(refused=[f"tcp({port})"], network=ClosedNetwork(str(tmp_path / "home")))


def test_ordinary_tools_work(place):
    script = """
        set -e; export TMPDIR=$PWD
        git init -q repo; cd repo; mkdir src; echo 'echo ran' > src/x; chmod +x src/x
        touch -d 2001-02-03 src/x
        git add .; git -c user.name=A -c user.email=a@example.com commit -qm one; git mv src lib
        tar cf ../a.tar lib; mkdir out; tar xpf ../a.tar -C out; cp -a out/lib again
        again/x; date -r again/x +%F
        timeout 0.05 sleep 60 || echo $?; cat <(echo piped) > /dev/stdout; grep CapEff /proc/self/status
    """
    done = place.run("bash", "-c", textwrap.dedent(script))
    assert (done.stderr, done.stdout.split()) == (
        "",
        ["ran", "2001-02-03", "124", "piped", "CapEff:", "0" * 16],
    )


async def test_it_ends_as_the_command_does_and_leftovers_get_their_grace(place):
    async def ending(script, stop=False):
        async with RealProcesses(600).spawn(place.launch("bash", "-c", script)) as tree:
            if stop:
                await tree.stdout.receive_some()
                tree.stop()
            with trio.fail_after(60):
                return await tree.wait()

    assert await ending("exit 3") == Exit(code=3)
    assert await ending("kill -9 $$") == Exit(signal=9)
    wait = "mkfifo $$; exec 3<>$$; trap 'chmod 701 .; exit 4' TERM; echo; while :; do read -t 0.05 -u 3; done"
    assert await ending(wait, stop=True) == Exit(code=4, stopped=True)
    place.copy.chmod(0o700)
    assert await ending(f"read < <({wait})") == Exit(code=0, leftovers=1)
    assert place.copy.stat().st_mode & 0o777 == 0o701
    assert place.run("no-such-program").returncode == 127


def test_the_probe_claims_only_what_it_saw(place, tmp_path):
    def shown(**changes):
        def wrap(launch):
            return confine(launch, replace(place.confinement, **changes))

        return probe(wrap, inside=str(place.copy), outside=[str(tmp_path)], hidden=[str(tmp_path / "state")])

    before = set(tmp_path.rglob("*"))
    assert shown() is None
    assert (
        shown(network=None)
        == "a trial command could send a datagram, could connect to a port of this machine"
    )
    assert shown(hidden=[]) == f"a trial command could read {tmp_path}/state"
    wide = [str(tmp_path), str(place.copy)]
    assert f"could write in {tmp_path}, could write in" in shown(writable=wide, hidden=[])
    assert f"could set a mode in {tmp_path}/state" in shown(writable=wide, hidden=[])
    assert shown(writable=wide, protected=[str(tmp_path)]) is None
    assert "could not write in its own folder (Permission denied)" in shown(writable=[])
    assert "it needs Linux 6.2 or later" in shown(landlock_version=2)
    unconfined = probe(lambda launch: launch, inside=str(place.copy), outside=[], hidden=[])
    assert "could signal the server" in unconfined
    assert set(tmp_path.rglob("*")) == before
