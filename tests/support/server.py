"""The real server, as a process on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.support.forked import Forked, run_forked
from tests.support.wire import open_wire

STAGEDOOR = str(Path(sys.executable).with_name("stagedoor"))


def wait_until(condition, seconds=30):
    """Poll a condition from synchronous code, and return its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {condition}"
        time.sleep(0.01)
    return value


class Server:
    def __init__(self, home, *, roots, config="", args=(), env=None, disk=None, by_script=False):
        self.roots = roots
        self.root = roots[0]
        self.disk = disk
        self.state = disk.seen / "state" if disk else home / "state"
        self.config = home / "config.toml"
        self.config.write_text(config)
        self.args = list(args)
        self.env = env or {}
        self.by_script = by_script or disk or "PYTHONPATH" in self.env
        self.port = 0
        self.process = None
        self._log = home / "server.log"

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def start(self):
        """Start, or start again on the same state and port."""
        args = ["serve", *self.roots, "--port", str(self.port), "--config", self.config]
        args += ["--state", self.disk.path / "state" if self.disk else self.state, *self.args]
        env = {**os.environ, **self.env}
        if self.by_script:
            command = [*(self.disk.entrance if self.disk else ()), STAGEDOOR, *args]
            with self._log.open("ab") as log:
                self.process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env
                )
        else:
            self._log.touch()
            self.process = Forked(args, [os.devnull, self._log, self._log], env)
        facts = wait_until(self._announced)
        self.url, self.token, self.agent_token = facts["url"], facts["token"], facts["agent_token"]
        self.port = urlsplit(self.url).port
        self.http = self.url.replace("ws", "http", 1).removesuffix("/ws")

    def stop(self, signum=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signum)
            try:
                self.process.wait(40)
            finally:
                self.process.kill()
        return self.process and self.process.returncode

    def kill(self):
        self.stop(signal.SIGKILL)

    def io_process(self):
        """Once it has opened the journal."""
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                if any(file.path.endswith("journal.sqlite-wal") for file in child.open_files()):
                    return child
        return None

    def connect(self, token=None, **options):
        """`async with server.connect() as wire`"""
        return open_wire(self.url, token or self.token, **options)

    def cli(self, *args, **options):
        return run_forked([*args, "--state", self.state], **options)

    def _announced(self):
        assert self.process.poll() is None, f"the server exited:\n{self.log}"
        try:
            facts = json.loads((self.state / "server.json").read_text())
        except FileNotFoundError:
            return None
        return facts if facts["pid"] == self.process.pid else None
