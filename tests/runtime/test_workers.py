import os
import re
import signal
import sys
import time
from functools import partial

import psutil
import pytest

from stagedoor.runtime import workers
from stagedoor.runtime.workers import WorkerFailed
from tests.support.server import wait_until

run = partial(workers.run_in_worker, cpu_seconds=30)


def test_a_worker_is_reused_also_after_an_error_and_replaced_if_it_dies():
    first = run(os.getpid)
    with pytest.raises(ValueError, match="ten"):
        run(partial(int, "ten"))
    assert run(os.getpid) == first != os.getpid()
    with pytest.raises(WorkerFailed, match="died"):
        run(partial(os.kill, first, signal.SIGKILL))
    assert run(os.getpid) != first


def test_work_that_runs_alone_shares_its_process_with_nothing():
    shared, alone = run(os.getpid), run(os.getpid, alone=True)
    assert alone != shared and not psutil.pid_exists(alone)


def test_work_that_spins_or_hangs_runs_out_of_time(monkeypatch):
    with pytest.raises(WorkerFailed) as spun:
        run(partial(re.match, "(a+)+$", "a" * 60 + "!"), cpu_seconds=0.1)
    monkeypatch.setattr(workers, "WAIT_SECONDS", 0)
    with pytest.raises(WorkerFailed) as hung:
        run(partial(time.sleep, 60), cpu_seconds=0.1)
    assert spun.value.timed_out and hung.value.timed_out


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no limit on memory")
def test_memory_is_limited():
    with pytest.raises(WorkerFailed, match="memory"):
        run(partial(bytearray, workers.MEMORY_BYTES))


def test_an_idle_worker_ends(monkeypatch):
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0.01)
    pid = run(os.getpid)
    wait_until(lambda: not psutil.pid_exists(pid))
    assert run(os.getpid) != pid
