"""Finding a test's own processes, also inside a PID namespace."""

import secrets
from contextlib import suppress

import psutil


class Sleepers:
    """Formats as a `sleep` whose command line no other process has. One that escapes ends by itself."""

    def __init__(self):
        self._seconds = f"100.{secrets.randbelow(10**12):012}"

    def __str__(self):
        return f"sleep {self._seconds}"

    def asleep(self):
        return sum(words == ["sleep", self._seconds] for words in self.left())

    def left(self):
        """The sleepers, and every shell or wrapper that was to start one."""
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error):
                words = psutil.Process(pid).cmdline()
                if any(self._seconds in word for word in words):
                    found.append(words)
        return found
