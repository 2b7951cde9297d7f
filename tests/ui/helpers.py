"""What the tests of the clients share."""

import os
import signal
import sqlite3
import subprocess
import time
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import pexpect
import pyte
import trio

from tests.support.forked import run_forked
from tests.support.server import STAGEDOOR

OLD = "".join(f"line {number}\n" for number in range(1, 21))
FIRST = OLD.replace("line 2\n", "line two\n")
SECOND = OLD.replace("line 19\n", "line nineteen\n")
BOTH = FIRST.replace("line 19\n", "line nineteen\n")


def git(folder, *args):
    command = ["git", "-C", folder, *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.rstrip()


def make_project(root):
    """A repository of one commit, which ignores `deps`."""
    (root / "src").mkdir()
    for path, text in {"notes.txt": OLD, "src/old.py": "print('old')\n", ".gitignore": "deps\n"}.items():
        (root / path).write_text(text)
    git(root, "init", "-q", "-b", "main")
    git(root, "config", "user.name", "Test")
    git(root, "config", "user.email", "test@example.com")
    git(root, "add", ".")
    git(root, "commit", "-qm", "Start")


async def stage_edit(chat, root, name="notes.txt"):
    """Two hunks, from OLD to BOTH."""
    (root / name).write_text(OLD)
    await chat.tool("read_file", path=name)
    return await chat.stage("write_file", path=name, content=BOTH)


async def cli(server, *args, **options):
    return await trio.to_thread.run_sync(partial(server.cli, *args, **options))


def stagedoor(*args, env=None, **options):
    return run_forked(args, env={**os.environ, **(env or {})}, **options)


def output(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def complaint(result):
    """The one line of a command that failed."""
    assert result.returncode == 1, result
    (line,) = result.stderr.splitlines()
    return line.removeprefix("stagedoor: ")


def forget_events(server, up_to):
    """Restart with the oldest events gone, as retention leaves a journal."""
    server.stop()
    with closing(sqlite3.connect(server.state / "journal.sqlite")) as journal, journal:
        journal.execute("DELETE FROM events WHERE seq <= ?", [up_to])
    server.start()


class Relay:
    """Passes bytes to the test's own server, and fails as networks do."""

    def __init__(self, server):
        self.server = server
        self.connections = 0
        self.down = False  # hangs up on whoever connects
        self._scopes = []
        self._deaf = set()

    def cut(self):
        for scope in self._scopes:
            scope.cancel()

    def lose_replies(self):
        """On the connections of the moment, nothing more comes back."""
        self._deaf.update(self._scopes)

    async def handle(self, near):
        if self.down:
            return
        self.connections += 1
        with suppress(OSError), trio.CancelScope() as scope:
            self._scopes.append(scope)
            async with (
                await trio.open_tcp_stream("127.0.0.1", self.server.port) as far,
                trio.open_nursery() as tasks,
            ):
                tasks.start_soon(self._copy, near, far, scope, False)
                tasks.start_soon(self._copy, far, near, scope, True)

    async def _copy(self, source, sink, scope, is_reply):
        with suppress(trio.BrokenResourceError):
            async for data in source:
                if not (is_reply and scope in self._deaf):
                    await sink.send_all(data)
        if scope not in self._deaf:
            scope.cancel()


@asynccontextmanager
async def open_relay(server):
    relay = Relay(server)
    async with trio.open_nursery() as nursery:
        (listener,) = await nursery.start(partial(trio.serve_tcp, relay.handle, 0, host="127.0.0.1"))
        relay.url = f"ws://127.0.0.1:{listener.socket.getsockname()[1]}/ws"
        yield relay
        nursery.cancel_scope.cancel()


class Terminal:
    """A command on a real pty, and the screen that a person would see."""

    def __init__(self, server, *args, env=None, rows=200, columns=100):
        env = {**os.environ, "TERM": "xterm-256color", "NO_COLOR": "", **(env or {})}
        for name in ("COLUMNS", "LINES", "VISUAL"):
            env.pop(name, None)
        args = [*map(str, args), "--state", str(server.state)]
        # A test run in the background ignores SIGINT, and a program at a terminal does not.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        size = rows, columns
        self.child = pexpect.spawn(
            STAGEDOOR, args, cwd=server.root, env=env, dimensions=size, preexec_fn=heed
        )
        self.child.delaybeforesend = None
        self.raw = b""
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.child.close(force=True)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    def type(self, keys):
        self.child.send(keys)

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, f"timed out; the screen shows:\n{self.text}"
            self._read()

    def sees(self, text):
        self.until(lambda: text in self.text)

    def loses(self, text):
        self.until(lambda: text not in self.text)

    def asks(self, question):
        """Wait for a question that has the cursor, and no answer yet."""

        def asked():
            line = self._screen.display[self._screen.cursor.y].rstrip()
            return question in line and line.endswith(("]?", ":"))

        self.until(asked)

    def exit_code(self):
        self.until(lambda: self.child.flag_eof)
        return self.child.wait()

    def _read(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                data = self.child.read_nonblocking(65536, timeout=0.02)
                self.raw += data
                self._stream.feed(data)
