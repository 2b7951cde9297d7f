import errno
import os
import shlex
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import psutil
import pytest
import trio

from stagedoor.actors.draft.choose import open_drafts
from stagedoor.actors.draft.config import ViewSection
from stagedoor.actors.draft.settings import DraftKey
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.shell.environment import command_launch
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.sandbox.kept import RealProcesses
from stagedoor.runtime.sandbox.processes import Exit, Launch
from stagedoor.runtime.supervisor import supervise
from tests.actors.shell.support import Sleepers
from tests.support.server import wait_until
from tests.support.wire import eventually

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
both_ways = pytest.mark.parametrize("subreaper", [pytest.param(True, marks=linux), False])
PYTHON = f"{shlex.quote(sys.executable)} -IS"
SETSID = f"{PYTHON} -c 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"
# Longer than a test may take: what needs the KILL fails under it.
ENDLESS_GRACE = 600


def spawn(command, *, grace=0.1, subreaper=sys.platform == "linux", wrapper=(), **options):
    launch = command_launch(command, "/", os.environ)
    launch = Launch([*wrapper, *launch.argv], launch.cwd, launch.env)
    return RealProcesses(grace, subreaper=subreaper).spawn(launch, **options)


async def read(stream):
    return b"".join([chunk async for chunk in stream])


@both_ways
@pytest.mark.parametrize(
    ("command", "exit"),
    [("exit 3", Exit(code=3)), ("exit 137", Exit(code=137)), ("kill -9 $$", Exit(signal=9)),
     ("kill 0", Exit(signal=15))],
)  # fmt: skip
async def test_reports_how_it_ended(subreaper, command, exit):
    async with spawn(f"echo out; echo err >&2; {command}", subreaper=subreaper) as tree:
        assert await tree.wait() == exit
        assert (await read(tree.stdout), await read(tree.stderr)) == (b"out\n", b"err\n")
        tree.stop()
        assert await tree.wait() == exit


async def test_stdin_is_a_pipe_on_request():
    async with spawn("cat", stdin=True) as tree:
        await tree.stdin.send_all(b"hello")
        await tree.stdin.aclose()
        assert await read(tree.stdout) == b"hello"
        assert await tree.wait() == Exit(code=0)


async def test_starts_clean():
    async with spawn("cat; yes | head -1; echo ${PIPESTATUS[0]}; (: </dev/tty) 2>&- || echo no tty") as tree:
        assert tree.stdin is None
        assert await read(tree.stdout) == b"y\n141\nno tty\n"


@linux
async def test_inherits_no_file_signal_state_or_variable():
    async def output(*argv):
        async with RealProcesses(1).spawn(Launch(argv, "/", {"A": "\udcff"})) as tree:
            return await read(tree.stdout)

    assert await output("env") == b"A=\xff\n"
    assert await output("ls", "/proc/self/fd") == b"0\n1\n2\n3\n"
    masks = await output("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
    # The C library keeps signals 32 and 33 for itself.
    assert [int(mask, 16) & ~(3 << 31) for mask in masks.split()[1::2]] == [0, 0]


@pytest.mark.parametrize(
    ("launch", "number", "text"),
    [
        (Launch(["true"], "/no/such", {}), errno.ENOENT, "cannot enter the folder /no/such"),
        (Launch(["no-such-program"], "/", {}), errno.ENOENT, "cannot run no-such-program"),
        (Launch(["/etc/passwd"], "/", {}), errno.EACCES, "cannot run /etc/passwd"),
        (Launch(["echo", "x" * 8_000_000], "/", {}), errno.E2BIG, "too long"),
        (Launch(["echo", "a\0b"], "/", {}), errno.EINVAL, "NUL"),
        (Launch(["echo", "\ud800"], "/", {}), errno.EINVAL, "encoded"),
        (Launch(["echo"], "/", {"A=B": ""}), errno.EINVAL, "environment variable"),
        (Launch([], "/", {}), errno.EINVAL, "no program"),
    ],
)
async def test_a_failed_start_names_its_cause_and_leaves_nothing(launch, number, text):
    me = psutil.Process()
    files, children = me.num_fds(), set(me.children())
    with pytest.raises(OSError, match=text) as raised:
        async with RealProcesses(1).spawn(launch):
            pass
    assert raised.value.errno == number
    assert me.num_fds() <= files
    assert set(me.children()) <= children


@both_ways
async def test_stop_ends_children_that_hide(subreaper):
    sleep = Sleepers()
    hiders = [f"{sleep} &", f"{SETSID} {sleep} &", f"({SETSID} {sleep} &);", f"(env -i {sleep} &);"]
    hiders += [f"env -i {SETSID} {sleep} &", f"(trap '' TERM; exec {sleep}) &"]
    if subreaper:
        hiders.append(f"(env -i {SETSID} {sleep} &);")
    async with spawn(f"{' '.join(hiders)} wait", subreaper=subreaper) as tree:
        await eventually(lambda: sleep.asleep() == len(hiders))
        tree.stop()
        assert await tree.wait() == Exit(signal=signal.SIGTERM, stopped=True)
        assert not sleep.left()


@both_ways
async def test_leftovers_are_counted_and_ended(subreaper):
    sleep = Sleepers()
    command = f"{sleep} & ({SETSID} {sleep} &); read"
    async with spawn(command, subreaper=subreaper, grace=ENDLESS_GRACE, stdin=True) as tree:
        await eventually(lambda: sleep.asleep() == 2)
        await tree.stdin.send_all(b"\n")
        assert await tree.wait() == Exit(code=0, leftovers=2)
        assert not sleep.left()


@both_ways
async def test_a_suspended_process_gets_to_clean_up(subreaper):
    command = "trap 'sleep 0.1 && echo tidy; exit 7' TERM; echo $$; kill -STOP $$"
    async with spawn(command, subreaper=subreaper, grace=ENDLESS_GRACE) as tree:
        shell = psutil.Process(int(await tree.stdout.receive_some()))
        await eventually(lambda: shell.status() == psutil.STATUS_STOPPED)
        tree.stop()
        assert await tree.wait() == Exit(code=7, stopped=True)
        assert await read(tree.stdout) == b"tidy\n"


@linux
@pytest.mark.parametrize("step", ["pass", "os.setsid()"])
async def test_a_process_that_forks_and_exits_in_a_loop_is_caught(step):
    program = f"""
import os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for _ in range(20000):
    os.fork() and os._exit(0)
    {step}
print("outran the keeper")
"""
    async with spawn(f"{PYTHON} -c {shlex.quote(program)}") as tree:
        await tree.wait()
        assert await read(tree.stdout) == b""


@linux
@pytest.mark.parametrize(
    "blow", ["kill $PPID", "kill -9 $PPID", "kill -STOP $PPID", "kill -9 $outer", "kill -STOP $outer"]
)
async def test_one_keeper_is_enough(blow):
    sleep = Sleepers()
    command = f"read _ _ _ outer _ </proc/$PPID/stat; {blow}; (env -i {SETSID} {sleep} &); read; exit 5"
    async with spawn(command, stdin=True) as tree:
        await eventually(sleep.asleep)
        await tree.stdin.send_all(b"\n")
        assert await tree.wait() == Exit(code=5, leftovers=1)
        assert not sleep.left()


@linux
@pytest.mark.parametrize("blow", ["kill -9 $outer $PPID", "kill -STOP $outer $PPID"])
async def test_the_tree_ends_even_with_both_keepers_hit(blow):
    sleep = Sleepers()
    command = f"read _ _ _ outer _ </proc/$PPID/stat; {blow}; {SETSID} {sleep} & {sleep}"
    async with spawn(command) as tree:
        await eventually(lambda: sleep.asleep() == 2)
        tree.stop()
        assert (await tree.wait()).signal
        assert not sleep.left()


@pytest.mark.parametrize("checkpoints", [0, 1, 2, 4, 8, 16, 64])
async def test_a_cancellation_at_any_point_leaves_nothing(checkpoints):
    sleep, children = Sleepers(), set(psutil.Process().children())

    async def run():
        async with spawn(f"{sleep} & {sleep}"):
            await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run)
        for _ in range(checkpoints):
            await trio.sleep(0.0005)
        nursery.cancel_scope.cancel()
    assert not sleep.left()
    assert set(psutil.Process().children()) <= children


async def test_spawning_needs_no_default_thread():
    limiter = trio.to_thread.current_default_thread_limiter()
    limiter.total_tokens = 1
    async with limiter, spawn("true") as tree:
        assert await tree.wait() == Exit(code=0)


@both_ways
def test_a_killed_owner_takes_the_tree_along_whatever_the_grace(subreaper):
    sleep = Sleepers()
    program = f"""
import os, trio
from stagedoor.actors.shell.environment import command_launch
from stagedoor.runtime.sandbox.kept import RealProcesses
async def main():
    launch = command_launch(os.environ["COMMAND"], "/", os.environ)
    async with RealProcesses({ENDLESS_GRACE}, subreaper={subreaper}).spawn(launch) as tree:
        await tree.wait()
trio.run(main)
"""
    env = {**os.environ, "COMMAND": f"trap '' TERM; ({SETSID} {sleep} &); {sleep}"}
    with subprocess.Popen([sys.executable, "-c", program], env=env) as owner:
        try:
            wait_until(lambda: sleep.asleep() == 2)
        finally:
            owner.kill()
    wait_until(lambda: not sleep.left())


@pytest.mark.parametrize(
    "wrapper",
    [
        "unshare --user --map-root-user --pid --fork --kill-child",
        "bwrap --dev-bind / / --unshare-pid --die-with-parent",
        "bwrap --dev-bind / / --unshare-pid --new-session",
    ],
)
async def test_term_reaches_the_command_inside_a_pid_namespace(wrapper):
    if subprocess.run(f"{wrapper} true", shell=True, capture_output=True).returncode:
        pytest.skip("no PID namespaces here")
    sleep = Sleepers()
    command = f"trap 'sleep 0.1 && echo tidy; exit 7' TERM; {sleep} & wait"
    async with spawn(command, wrapper=wrapper.split(), grace=ENDLESS_GRACE) as tree:
        await eventually(sleep.asleep)
        tree.stop()
        assert await tree.wait() == Exit(code=7, stopped=True)
        assert await read(tree.stdout) == b"tidy\n"
        assert not sleep.left()


@pytest.fixture
async def in_view(tmp_path, root, nursery):
    """Spawns a command in an overlay view."""
    views = await open_drafts(ViewSection(), str(tmp_path / "state"), [], Limits())
    if views.protection.kind != "overlay":
        pytest.skip("no overlay views here")
    await nursery.start(supervise, [views], trio.Event())

    @asynccontextmanager
    async def spawn(command, **options):
        view = await views.open(DraftKey("chat", str(root), False), "command", Access(network=True))
        launch = await view.launch(command_launch(command, str(root), os.environ))
        async with RealProcesses(ENDLESS_GRACE).spawn(launch, **options) as tree:
            yield tree
        await view.close()

    return spawn


async def test_a_view_changes_neither_signals_nor_leftovers(in_view):
    sleep = Sleepers()
    async with in_view(f"{sleep} & setsid {sleep} & read; kill -USR1 $$", stdin=True) as tree:
        await eventually(lambda: sleep.asleep() == 2)
        await tree.stdin.send_all(b"\n")
        assert await tree.wait() == Exit(signal=signal.SIGUSR1, leftovers=2)
    assert not sleep.left()


async def test_a_child_in_a_view_has_its_grace_after_its_shell_is_gone(in_view):
    sleep = Sleepers()
    async with in_view(f"(trap 'sleep 0.2 && echo tidy' TERM; {sleep} & wait) & wait") as tree:
        await eventually(sleep.asleep)
        tree.stop()
        assert await tree.wait() == Exit(signal=signal.SIGTERM, stopped=True)
        assert await read(tree.stdout) == b"tidy\n"


async def test_a_stop_is_not_lost_while_a_view_is_set_up(in_view):
    sleep = Sleepers()
    for milliseconds in range(0, 45, 3):
        async with in_view(f"{sleep}") as tree:
            await trio.sleep(milliseconds / 1000)
            tree.stop()
            assert (await tree.wait()).stopped
    assert not sleep.left()
