"""The pool of worker processes, for work that would hold the GIL for long, or might crash.

Such work changes nothing. A worker ends when it has been idle for a while, and at once when the server does.
"""

import atexit
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

R = TypeVar("R")

IDLE_SECONDS = 120
WAIT_SECONDS = 20  # beyond a job's CPU time: for a start, a slow disk or a busy machine
MEMORY_BYTES = 1024**3
_NICENESS = 5
# -P: the current folder may be a workspace, whose files must never be imported.
_COMMAND = (sys.executable, "-P", "-c", f"import {__name__} as workers; workers.serve()")

_idle: dict[subprocess.Popen[bytes], threading.Timer] = {}
_lock = threading.Lock()


class WorkerFailed(Exception):
    """The worker could not start, crashed, or ran out of time or memory."""

    def __init__(self, cause: str, *, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.timed_out = timed_out


def run_in_worker(
    work: Callable[[], R], *, cpu_seconds: float, memory_bytes: int = MEMORY_BYTES, alone: bool = False
) -> R:
    """Run `work`, which must pickle, and return its result or raise its error. Blocks.

    There is a worker for each thread that calls at the same time, so the threads' limits bound them too.
    Work that might corrupt its process runs `alone`, in a worker that serves nothing else.
    """
    assert cpu_seconds > 0
    request = pickle.dumps((work, cpu_seconds, memory_bytes), pickle.HIGHEST_PROTOCOL)
    worker = _start() if alone else _take()
    try:
        result: R | Exception = _ask(worker, request, cpu_seconds + WAIT_SECONDS)
    except BaseException:
        _end(worker)
        raise
    (_end if alone else _rest)(worker)
    if isinstance(result, Exception):
        raise result
    return result


def _ask(worker: subprocess.Popen[bytes], request: bytes, seconds: float) -> Any:
    assert worker.stdin and worker.stdout
    try:
        worker.stdin.write(request)
        worker.stdin.flush()
        if _wait_for(worker.stdout, select.POLLIN, seconds * 1000):
            return pickle.load(worker.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        _end(worker)
        if worker.returncode != -signal.SIGPROF:
            raise WorkerFailed("the worker process died") from None
    raise WorkerFailed("the worker process ran out of time", timed_out=True)


def _start() -> subprocess.Popen[bytes]:
    try:  # in a group of its own, so that the server's Ctrl-C does not pass for a crash
        return subprocess.Popen(_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
    except OSError as error:
        raise WorkerFailed(f"no worker process could start: {error.strerror}") from None


def _take() -> subprocess.Popen[bytes]:
    with _lock:
        while _idle:
            worker, timer = _idle.popitem()
            timer.cancel()
            if worker.poll() is None:
                return worker
            _end(worker)
    return _start()


def _rest(worker: subprocess.Popen[bytes]) -> None:
    def retire() -> None:
        with _lock:
            if _idle.get(worker) is timer:
                del _idle[worker]
                _end(worker)

    timer = threading.Timer(IDLE_SECONDS, retire)
    timer.daemon = True
    with _lock:
        _idle[worker] = timer
    timer.start()


@atexit.register
def _end_idle() -> None:
    with _lock:
        while _idle:
            _end(_idle.popitem()[0])


def _end(worker: subprocess.Popen[bytes]) -> None:
    worker.kill()
    with suppress(OSError), worker:  # closes its pipes, and reaps it
        pass


def _wait_for(pipe: IO[bytes], event: int, milliseconds: float | None = None) -> bool:
    poll = select.poll()
    poll.register(pipe, event)
    return bool(poll.poll(milliseconds))


def _end_with_server() -> None:
    _wait_for(sys.stdin.buffer, select.POLLHUP)
    os._exit(1)


def _limit(kind: int, value: int) -> None:
    with suppress(ValueError, OSError):  # it is lower already, or the system has none
        resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


def _serve_one() -> None:
    work, cpu_seconds, memory_bytes = pickle.load(sys.stdin.buffer)
    _limit(resource.RLIMIT_AS, memory_bytes)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        result = work()
    except MemoryError:
        result = WorkerFailed("the worker process ran out of memory")
    except Exception as error:
        result = error
    signal.setitimer(signal.ITIMER_PROF, 0)
    pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
    sys.stdout.buffer.flush()


def serve() -> None:
    os.nice(_NICENESS)
    _limit(resource.RLIMIT_CORE, 0)
    # Their default action ends the process, also in the middle of C code and with the server gone.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    threading.Thread(target=_end_with_server, daemon=True).start()
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            _serve_one()
