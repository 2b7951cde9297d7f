"""A process under measurement. Its CPU and memory include its descendants'."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from bench.run import Broken

REPOSITORY = Path(__file__).resolve().parent.parent
_START_SECONDS = 90
_STOP_SECONDS = 30


class Process:
    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path, log: Path) -> None:
        self._log = log
        with log.open("wb") as output:
            self._popen = subprocess.Popen(
                command,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self._popen.pid
        self._root = psutil.Process(self.pid)

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def cpu_seconds(self) -> float:
        """User and system time so far. A child that has ended counts towards the one that reaped it."""
        return self._total(lambda each: sum(each.cpu_times()[:4]))

    def memory_bytes(self) -> float:
        return self._total(lambda each: each.memory_info().rss)

    def own_memory_bytes(self) -> float:
        return self._root.memory_info().rss

    def open_files(self) -> float:
        return self._total(lambda each: each.num_fds())

    async def until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if self._popen.poll() is not None or time.monotonic() > deadline:
                raise Broken(f"{self._popen.args!r} did not get ready:\n{self.log[-2000:]}")
            await asyncio.sleep(0.005)

    async def stop(self, signum: int = signal.SIGTERM) -> None:
        if self._popen.poll() is not None:
            return
        family = self._family()
        self._popen.send_signal(signum)
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._popen.wait, _STOP_SECONDS)
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self._popen.wait()

    def _family(self) -> list[psutil.Process]:
        return [self._root, *self._root.children(recursive=True)]

    def _total(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for each in self._family():
            # A process that is just ending refuses some questions.
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                total += measure(each)
        return total


@asynccontextmanager
async def running(
    command: Sequence[str | Path], env: Mapping[str, str], cwd: Path, log: Path
) -> AsyncIterator[Process]:
    process = Process(command, env, cwd, log)
    try:
        yield process
    finally:
        await process.stop()


@asynccontextmanager
async def companion(module: str, scratch: Path, *arguments: str | Path) -> AsyncIterator[Process]:
    """Run one of the benchmark's own programs. It is ready once it has printed a line."""
    command = [sys.executable, "-u", "-m", f"bench.programs.{module}", *arguments]
    async with running(command, os.environ, REPOSITORY, scratch / f"{module}.log") as process:
        await process.until(lambda: process.log.startswith("ready"))
        yield process


def throwaway_environment(home: Path) -> dict[str, str]:
    """No key, proxy or setting of the user's reaches a measured server."""
    home.mkdir(parents=True, exist_ok=True)
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
