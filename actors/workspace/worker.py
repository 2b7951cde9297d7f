"""Work on large files, in a process of its own: in a thread it would hold the GIL, and delay every chat.

A worker only reads. It ends when it has been idle for a while, and at once when the server does.
"""

import os
import pickle
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

from stagedoor.actors.workspace.changes import Refusal
from stagedoor.runtime.apart import end_with_server

R = TypeVar("R")

IDLE_SECONDS = 30
_NICENESS = 10
# -P: the current folder may be a workspace, whose files must never be imported.
_COMMAND = (sys.executable, "-P", "-m", "stagedoor.actors.workspace.worker")


class Workers:
    """One process for each thread that calls at the same time, so the threads' limits bound them too."""

    def __init__(self, job_seconds: float, idle_seconds: float = IDLE_SECONDS) -> None:
        self._job_seconds = job_seconds
        self._idle_seconds = idle_seconds
        self._idle: list[tuple[subprocess.Popen[bytes], threading.Timer]] = []
        self._lock = threading.Lock()

    def __call__(self, work: Callable[[], R]) -> R:
        """Run `work`, which must pickle, and return its result or raise its error. Blocks."""
        worker = self._take()
        assert worker.stdin and worker.stdout
        try:
            _send(work, worker.stdin)
            answer = select.poll()
            answer.register(worker.stdout, select.POLLIN)
            if not answer.poll(self._job_seconds * 1000):
                raise Refusal("timed_out", f"No answer in {self._job_seconds:g} s. Nothing changed.")
            result: R | Exception = pickle.load(worker.stdout)
        except BaseException as error:
            _end(worker)
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise Refusal("internal", "The process for large files died. Nothing changed.") from None
            raise
        self._rest(worker)
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for worker, timer in idle:
            timer.cancel()
            _end(worker)

    def _take(self) -> subprocess.Popen[bytes]:
        with self._lock:
            while self._idle:
                worker, timer = self._idle.pop()
                timer.cancel()
                if worker.poll() is None:
                    return worker
                _end(worker)
        return subprocess.Popen(_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)

    def _rest(self, worker: subprocess.Popen[bytes]) -> None:
        def retire() -> None:
            with self._lock:
                if (worker, timer) not in self._idle:
                    return
                self._idle.remove((worker, timer))
            _end(worker)

        timer = threading.Timer(self._idle_seconds, retire)
        timer.daemon = True
        with self._lock:
            self._idle.append((worker, timer))
        timer.start()


def _end(worker: subprocess.Popen[bytes]) -> None:
    worker.kill()
    with suppress(OSError), worker:  # closes its pipes, and reaps it
        pass


def _send(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve() -> None:
    os.nice(_NICENESS)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    end_with_server(sys.stdin)
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            work = pickle.load(sys.stdin.buffer)
            result: Any
            try:
                result = work()
            except Exception as error:
                result = error
            _send(result, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
