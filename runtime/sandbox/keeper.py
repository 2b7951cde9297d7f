"""The keeper: a small process that starts one tree, and ends all of it.

It runs twice. The inner keeper is the command's parent, and as a subreaper it inherits every orphan. The
outer one takes over if the command kills or stops its parent. Either is enough.

The server sends a request on the `control` socket, and shuts its half to ask for a stop. The keeper answers
in lines: `leftovers N`, `stopped`, `status WAIT_STATUS`, and last `gone`. The `start` pipe gets `pid N`, and
`failed ERRNO WHAT` or a plain end of file. The `lifeline` pipe ends when the server does.

Every command waits for this file to load, so it imports only what is built in or nearly so.
"""

import _signal  # type: ignore[import-not-found]  # `signal` loads `enum`
import marshal
import os
import select
import sys
import time

# Time for what is about to end anyway, such as the reader in `tee >(cat)`, before it counts as left over.
SETTLE_SECONDS = 0.1
# The longest grace once the server is dead.
ORPHAN_GRACE_SECONDS = 1.0
# Time for wrappers to start their command, or to pass on how it ended, before a stop goes ahead.
_WRAPPER_SECONDS = 0.5
POLL_SECONDS = 0.02
MAX_POLL_SECONDS = 0.5
LENGTH_BYTES = 8
# Names a tree in its environment, where there is no subreaper.
MARK_NAME = "_COMMAND_TREE"
_NEWEST_PIDS = 16
_PR_SET_CHILD_SUBREAPER = 36
_WRAPPER_NAMES = (b"bwrap", b"unshare", b"stagedoor-guard")


def _read(path: str) -> bytes:
    """A file of /proc, or nothing if its process has gone."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, 16384)
        finally:
            os.close(file)
    except OSError:
        return b""


def _send(target: int, signal: int) -> None:
    try:
        os.kill(target, signal)
    except (ProcessLookupError, PermissionError):
        return


def _say(file: int, line: str) -> None:
    try:
        os.write(file, line.encode() + b"\n")
    except OSError:  # the server is dead, and the tree must end all the same
        return


class Member:
    def __init__(self, pid: int, stat: bytes) -> None:
        head, _, tail = stat.rpartition(b")")
        fields = tail.split(None, 20)
        self.pid, self.parent, self.group, self.born = pid, int(fields[1]), int(fields[2]), fields[19]
        self.name = head.partition(b"(")[2]
        self.alive = fields[0] not in b"ZX"

    def status(self, field: bytes) -> list[bytes]:
        return _read(f"/proc/{self.pid}/status").partition(b"\n%s:" % field)[2].partition(b"\n")[0].split()

    def has_term_in(self, mask: bytes) -> bool:
        return any(int(bits, 16) >> (_signal.SIGTERM - 1) & 1 for bits in self.status(mask))


def _member(pid: int) -> Member | None:
    stat = _read(f"/proc/{pid}/stat")
    return Member(pid, stat) if stat else None


class Descendants:
    """The tree as a subreaper sees it: nothing can leave."""

    def __init__(self) -> None:
        self._told: list[Member] = []

    def remain(self) -> bool:
        return False  # whatever lives is below one of the keeper's own children

    def count(self) -> int:
        members = self._members()
        wrappers = self._wrappers(members)
        return sum(member.alive and member.pid not in wrappers for member in members)

    def terminate(self) -> bool:
        """Send TERM once. False if there is nobody to tell: a wrapped command has not begun, or has ended."""
        # A lone process that blocks the signal may prove to be a wrapper that was still setting up.
        if self._told and (len(self._told) > 1 or not self._told[0].has_term_in(b"SigBlk")):
            return True
        members = self._members()
        wrappers = self._wrappers(members)
        if self._told and self._told[0].pid not in wrappers:
            return True
        self._told = [member for member in members if member.alive and member.pid not in wrappers]
        if not self._told:
            return False
        # A whole group at once where possible, so that no fork slips between two signals.
        mixed = {member.group for member in members if member.pid in wrappers} | {os.getpgrp()}
        targets = [m.pid if m.group in mixed else -m.group for m in members if m.pid not in wrappers]
        for signal in (_signal.SIGTERM, _signal.SIGCONT):
            for target in dict.fromkeys(targets):
                _send(target, signal)
        return True

    def kill(self) -> None:
        # First without a scan, which is slow when all keepers make one at once, as the server dies.
        told, self._told = self._told, []
        for earlier in told:
            if (member := _member(earlier.pid)) and member.born == earlier.born:
                self._kill(member)
        if told:
            return
        # A process that forks and exits in a loop outruns a scan, but it is always among the newest.
        last = int((_read("/proc/loadavg").split() or [b"0"])[-1])
        for pid in range(last, max(last - _NEWEST_PIDS, 1), -1):
            member = _member(pid)
            parent = member and _member(member.parent)
            if member and parent and os.getpid() in (parent.pid, parent.parent):
                self._kill(member)
        for member in self._members():
            self._kill(member)

    def _kill(self, member: Member) -> None:
        if member.group > 0 and member.group != os.getpgrp():
            _send(-member.group, _signal.SIGKILL)
        _send(member.pid, _signal.SIGKILL)

    def _members(self) -> list[Member]:
        """Parents before their children."""
        children: dict[int, list[Member]] = {}
        for name in os.listdir("/proc"):
            if name.isdigit() and (member := _member(int(name))):
                children.setdefault(member.parent, []).append(member)
        members = children.pop(os.getpid(), [])
        for member in members:
            members += children.pop(member.pid, [])
        return [member for member in members if member.group > 0]  # 0: it is being reaped

    def _wrappers(self, members: list[Member]) -> set[int]:
        """Those that hold a PID namespace open. Their end would KILL all that is in it."""
        wrappers = {member.pid for member in members if member.name in _WRAPPER_NAMES}
        own = _member(os.getpid())
        depth = len(own.status(b"NSpid")) if own else 1
        for member in members:
            pids = member.status(b"NSpid")
            if len(pids) > depth and pids[-1] == b"1":
                wrappers.add(member.parent)
                if not member.has_term_in(b"SigCgt"):  # then the kernel would not deliver it
                    wrappers.add(member.pid)
        return wrappers


class Keeper:
    def __init__(self, control: int, lifeline: int, first: int, grace_seconds: float, mark: str) -> None:
        self._control = control
        self._lifeline = [lifeline]  # until it ends
        self._last_grace = float("inf")  # when every grace is over
        self._first = first
        self._grace_seconds = grace_seconds
        self._running = True
        self._tracking = bool(mark)
        if mark:
            from stagedoor.runtime.sandbox.tracking import Tracked

            self._tree: Descendants | Tracked = Tracked(first, MARK_NAME, mark)
        else:
            self._tree = Descendants()
        self._child_ended, wake = os.pipe()
        os.set_blocking(wake, False)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGCHLD])

    def run(self) -> None:
        asked = False
        while self._reap() and self._running and not asked:
            asked = self._sleep(MAX_POLL_SECONDS if self._tracking else None, self._control)
            self._tree.remain()  # tracking must see a child while its parent lives
        if not (self._running and self._stop()) and not self._ends_within(SETTLE_SECONDS):
            _say(self._control, f"leftovers {self._tree.count()}")
            self._ends_within(self._grace_seconds, terminate=True)
        pause = SETTLE_SECONDS
        while self._reap():
            self._tree.kill()
            self._ends_within(pause)
            pause = min(pause * 1.1, MAX_POLL_SECONDS)
        _say(self._control, "gone")

    def _stop(self) -> bool:
        """Give the command its TERM and its grace. False if it turns out to have ended by itself."""
        deadline = time.monotonic() + _WRAPPER_SECONDS
        while not self._tree.terminate() and time.monotonic() < deadline:
            self._sleep(POLL_SECONDS / 4)
            if not self._reap() or not self._running:
                return False
        _say(self._control, "stopped")
        self._ends_within(self._grace_seconds, terminate=True)
        return True

    def _reap(self) -> bool:
        """Collect the dead, and say whether anything lives."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return self._tree.remain()
            if not pid:
                return True
            if pid == self._first and self._running:
                self._running = False
                _say(self._control, f"status {status}")

    def _ends_within(self, seconds: float, *, terminate: bool = False) -> bool:
        deadline = time.monotonic() + seconds
        while self._reap():
            if terminate:
                self._tree.terminate()
            if time.monotonic() >= (min(deadline, self._last_grace) if terminate else deadline):
                return False
            self._sleep(POLL_SECONDS)
        return True

    def _sleep(self, seconds: float | None, *files: int) -> bool:
        """Until a child ends, or one of `files` does, which gives True."""
        ready = select.select([self._child_ended, *self._lifeline, *files], [], [], seconds)[0]
        if self._lifeline and self._lifeline[0] in ready:
            self._lifeline, self._last_grace = [], time.monotonic() + ORPHAN_GRACE_SECONDS
        if self._child_ended in ready:
            os.read(self._child_ended, 4096)
        return any(file in ready for file in files)


def _become_subreaper() -> None:
    import _ctypes  # `ctypes` itself takes as long to load as Python does

    class Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL

    class Library:
        _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]

    Function(("prctl", Library))(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # type: ignore[arg-type]


def _find(program: bytes, env: dict[bytes, bytes]) -> bytes:
    """What `os.execvpe` does, without the modules that it loads."""
    if b"/" in program:
        return program
    for folder in env.get(b"PATH", os.fsencode(os.defpath)).split(b":"):
        path = os.path.join(folder, program)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    return b""  # no such file


def _execute(start: int, pid_pipe: int, argv: list[bytes], cwd: bytes, env: dict[bytes, bytes]) -> None:
    """Become the command. It names itself first, since it may kill its parent at once."""
    what = "folder"
    try:
        os.setsid()
        _say(pid_pipe, str(os.getpid()))
        _say(start, f"pid {os.getpid()}")
        os.chdir(cwd)
        what = "program"
        for signal in _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP}:
            _signal.signal(signal, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
        os.execve(_find(argv[0], env), argv, env)
    except OSError as error:
        _say(start, f"failed {error.errno} {what}")
    finally:
        os._exit(127)


def _receive(control: int, count: int) -> bytes:
    data = b""
    while len(data) < count:
        data += os.read(control, count - len(data)) or sys.exit(1)
    return data


def _lower(file: int) -> int:
    """A low number, as `select` needs, that the command does not inherit."""
    low = os.dup(file)
    os.close(file)
    return low


def _release(*files: int) -> None:
    """Hold none of the command's pipes, so that their readers see them end."""
    null = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(null, standard)
    for file in (null, *files):
        os.close(file)


def main() -> None:
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)  # if it came ignored, no status could be read
    control, lifeline, start = (_lower(int(argument)) for argument in sys.argv[1:])
    request = _receive(control, int.from_bytes(_receive(control, LENGTH_BYTES)))
    argv, cwd, env, grace_seconds, mark, import_path = marshal.loads(request)
    pid_reader, pid_pipe = os.pipe()
    inner = 0
    if mark:
        sys.path += import_path
    else:
        _become_subreaper()
        inner = os.fork()
    if inner:
        _release(start, pid_pipe)
        status = os.waitpid(inner, os.WUNTRACED)[1]
        if status == 0:
            os._exit(0)
        if os.WIFSTOPPED(status):
            os.kill(inner, _signal.SIGKILL)
            os.waitpid(inner, 0)
        first = int(os.read(pid_reader, 32) or 0)
    else:
        if not mark:
            _become_subreaper()  # a fork does not inherit it
        first = os.fork()
        if not first:
            _execute(start, pid_pipe, argv, cwd, env)
        _release(start, pid_pipe)
        if mark:
            os.read(pid_reader, 32)  # until it has left our session, which tracking must not take in
    Keeper(control, lifeline, first, grace_seconds, mark).run()
    os._exit(0)
