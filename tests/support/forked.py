"""The `stagedoor` command as a real process, forked from one that has done its imports.

Imports would be half of the suite's time. Tests of starting, terminals, pipes and installs run the script.
"""

import atexit
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from stagedoor.ui.cli.main import main

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "stagedoor.ui.cli.main",
        "stagedoor.ui.cli.serve",
        "stagedoor.ui.cli.approvals",
        "stagedoor.ui.cli.chats",
        "stagedoor.ui.cli.drafts",
        "stagedoor.actors.server.serve",
        "stagedoor.actors.agent.acp.agent",
        "stagedoor.actors.agent.builtin.agent",
        "stagedoor.actors.agent.models.model",
        "httpx2",
        "pygit2",
    ]
)
_reaping = threading.Lock()  # a start polls all children, and only one reader gets an exit code


class Forked:
    """As much of `subprocess.Popen` as the tests use. `streams` are the paths of stdin, stdout and stderr."""

    def __init__(self, args, streams, env, cwd=None):
        self.args = [*map(str, args)]
        self._process = _context.Process(target=_become, args=(self.args, streams, env, cwd or os.getcwd()))
        with _reaping:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _reaping:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if self.poll() is None and not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, signum):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signum)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run_forked(args, *, input="", env=None, cwd=None):
    """Like `subprocess.run`, with its output as text."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = streams = [Path(folder, name) for name in ("in", "out", "err")]
        stdin.write_text(input)
        process = Forked(args, streams, env or dict(os.environ), cwd)
        try:
            code = process.wait(60)
        finally:
            process.kill()
        return subprocess.CompletedProcess(process.args, code, stdout.read_text(), stderr.read_text())


def _become(args, streams, env, cwd):
    for number, path in enumerate(streams):
        opened = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY)
        os.dup2(opened, number)
        os.close(opened)
    sys.stdin = open(0)  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.argv = ["stagedoor", *args]
    try:
        sys.exit(main())
    finally:
        atexit._run_exitfuncs()  # which multiprocessing would skip
