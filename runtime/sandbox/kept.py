"""Real process trees, each under a keeper (see keeper.py).

A launch may be wrapped in `bwrap`, `unshare` or another parent of a PID namespace. Such a wrapper gets no
TERM and is not a leftover, so the command inside has its grace.
"""

import errno
import fcntl
import logging
import marshal
import os
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

import trio

from stagedoor.runtime.offload import Threads, give_way
from stagedoor.runtime.sandbox import keeper
from stagedoor.runtime.sandbox.processes import Exit, Launch, Tree
from stagedoor.runtime.sandbox.programs import program_environment

log = logging.getLogger(__name__)

_SPAWN_THREADS = 4
_PIPE_BYTES = 64 * 1024
_FLOOD_PIPE_BYTES = 1024 * 1024
_FLOOD_READ_BYTES = 256 * 1024
# How long leaving `spawn` waits for what KILL does not end (another user's process, a hung disk).
_ABANDON_SECONDS = 60
# An import, unlike a script, is compiled only once.
_BOOT = f"import sys; sys.path.append({os.path.dirname(keeper.__file__)!r}); import keeper; keeper.main()"


class RealProcesses:
    """`subreaper=False` gives Linux the tracking that other systems get."""

    def __init__(self, grace_seconds: float, *, subreaper: bool = sys.platform == "linux") -> None:
        self._grace_seconds = grace_seconds
        self._subreaper = subreaper
        self._threads = Threads(_SPAWN_THREADS)

    @asynccontextmanager
    async def spawn(self, launch: Launch, *, stdin: bool = False) -> AsyncIterator[Tree]:
        mark = "" if self._subreaper else secrets.token_hex(8)
        request = self._request(launch, mark)
        await trio.lowlevel.checkpoint()
        with ExitStack() as files:
            tree = _KeptTree(files, self._threads, mark)
            with trio.CancelScope(shield=True):
                await tree.start_keeper(stdin)
            try:
                await tree.start_command(request, launch)
                yield tree
            finally:
                tree.stop()
                with trio.move_on_after(self._grace_seconds + _ABANDON_SECONDS, shield=True) as patience:
                    await tree.wait()
                if patience.cancelled_caught:
                    log.error("a process outlasts KILL; its keeper goes on trying")

    def _request(self, launch: Launch, mark: str) -> bytes:
        try:
            argv, cwd = [os.fsencode(word) for word in launch.argv], os.fsencode(launch.cwd)
            env = {os.fsencode(name): os.fsencode(value) for name, value in launch.env.items()}
        except UnicodeEncodeError as error:
            raise OSError(errno.EINVAL, f"the command cannot be encoded: {error.reason}") from error
        if not argv or not argv[0]:
            raise OSError(errno.EINVAL, "the command names no program")
        if any(b"\0" in text for text in (*argv, cwd, *env, *env.values())):
            raise OSError(errno.EINVAL, "the command, its folder or its environment holds a NUL")
        if any(not name or b"=" in name for name in env):
            raise OSError(errno.EINVAL, "the name of an environment variable is empty or holds `=`")
        if mark:
            env[keeper.MARK_NAME.encode()] = mark.encode()
        import_path = [os.path.abspath(folder) for folder in sys.path] if mark else []
        body = marshal.dumps((argv, cwd, env, self._grace_seconds, mark, import_path))
        return len(body).to_bytes(keeper.LENGTH_BYTES) + body


class _Pipe(trio.abc.Stream):
    """Our end of a pipe. It grows under a flood, so that the event loop reads seldom and much."""

    def __init__(self, file: int) -> None:
        self._stream = trio.lowlevel.FdStream(file)
        self._read_bytes = _PIPE_BYTES

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        if self._read_bytes == _FLOOD_READ_BYTES:
            await give_way()
        data = await self._stream.receive_some(max_bytes or self._read_bytes)
        if len(data) >= _PIPE_BYTES // 2 and self._read_bytes == _PIPE_BYTES:
            self._read_bytes = _FLOOD_READ_BYTES
            if sys.platform == "linux":
                with suppress(OSError):  # the user's allowance of pipe memory is spent
                    fcntl.fcntl(self._stream.fileno(), fcntl.F_SETPIPE_SZ, _FLOOD_PIPE_BYTES)
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(bytes(data))

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()

    def close(self) -> None:
        self._stream.close()


class _KeptTree:
    stdout: _Pipe
    stderr: _Pipe

    def __init__(self, files: ExitStack, threads: Threads, mark: str) -> None:
        self.stdin: _Pipe | None = None
        self._files = files
        self._threads = threads
        self._mark = mark
        self._first: int | None = None
        self._report = b""
        self._exit: Exit | None = None
        self._waiting = trio.Lock()

    async def start_keeper(self, stdin: bool) -> None:
        with ExitStack() as theirs:

            def pipe(*, we_read: bool) -> tuple[_Pipe, int]:
                ours, other = os.pipe() if we_read else reversed(os.pipe())
                theirs.callback(os.close, other)
                stream = _Pipe(ours)
                self._files.callback(stream.close)
                return stream, other

            self.stdout, stdout = pipe(we_read=True)
            self.stderr, stderr = pipe(we_read=True)
            self.stdin, source = pipe(we_read=False) if stdin else (None, subprocess.DEVNULL)
            self._start, start = pipe(we_read=True)
            _, lifeline = pipe(we_read=False)
            near, far = socket.socketpair()
            self._control = self._files.enter_context(trio.socket.from_stdlib_socket(near))
            passed = (theirs.enter_context(far).fileno(), lifeline, start)
            # Tracking needs psutil, and so the `site` that the subreaper saves itself.
            argv = [sys.executable, "-I" if self._mark else "-IS", "-c", _BOOT, *map(str, passed)]
            env = program_environment()  # the command's own travels in the request
            self._keeper = await self._threads(
                lambda: subprocess.Popen(
                    argv,
                    stdin=source,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=passed,
                    cwd="/",
                    env=env,
                    start_new_session=True,
                )
            )

    async def start_command(self, request: bytes, launch: Launch) -> None:
        with suppress(ConnectionError):  # the keeper died, which is reported below
            while request:
                request = request[await self._control.send(request) :]
        facts = _facts(b"".join([chunk async for chunk in self._start]))
        self._start.close()
        if "failed" in facts:
            number, what = facts["failed"].split()
            subject = f"enter the folder {launch.cwd}" if what == "folder" else f"run {launch.argv[0]}"
            raise OSError(int(number), f"cannot {subject}: {os.strerror(int(number))}")
        if "pid" not in facts:
            last_words = (await self.stderr.receive_some()).decode(errors="replace").strip()
            cause = last_words.rpartition("\n")[2] or "its keeper died"
            raise OSError(errno.ECHILD, f"cannot run {launch.argv[0]}: {cause}")
        self._first = int(facts["pid"])

    def stop(self) -> None:
        with suppress(OSError):  # it has ended
            self._control.shutdown(socket.SHUT_WR)
        self._keeper.send_signal(signal.SIGCONT)

    async def listening(self) -> dict[int, str]:
        from stagedoor.runtime.sandbox.ports import listening_below

        return await self._threads(lambda: listening_below(self._keeper.pid))

    async def wait(self) -> Exit:
        async with self._waiting:
            if self._exit is None:
                with suppress(ConnectionError):
                    while chunk := await self._control.recv(4096):
                        self._report += chunk
                        if self._report.endswith(b"gone\n"):
                            self._keeper.send_signal(signal.SIGCONT)  # the command may have stopped it
                facts = _facts(self._report)
                if "gone" not in facts:
                    await self._sweep()
                if self._keeper.poll() is None:
                    await self._threads(self._keeper.wait)
                self._exit = _exit(facts)
            return self._exit

    async def _sweep(self) -> None:
        """With its keepers dead nobody can learn how the command ends, so end it."""
        if self._first is not None:
            from stagedoor.runtime.sandbox.tracking import Tracked

            tracked = Tracked(self._first, keeper.MARK_NAME, self._mark)
            while await self._threads(tracked.remain):
                await self._threads(tracked.kill)
                await trio.sleep(keeper.POLL_SECONDS)


def _facts(lines: bytes) -> dict[str, str]:
    return {name: rest for name, _, rest in (line.partition(" ") for line in lines.decode().splitlines())}


def _exit(facts: dict[str, str]) -> Exit:
    code = os.waitstatus_to_exitcode(int(facts.get("status", signal.SIGKILL)))
    return Exit(
        code=code if code >= 0 else None,
        signal=-code if code < 0 else None,
        leftovers=int(facts.get("leftovers", 0)),
        stopped="stopped" in facts,
    )
