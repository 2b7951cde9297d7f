"""Finding a tree's processes without a subreaper: on macOS, and after both keepers were killed.

A process belongs to the tree if it is in a member's session, has a member for a parent, carries the mark in
its environment, or did any of these at an earlier look. One that sheds all three between two looks escapes.
"""

import os
import signal
from contextlib import suppress

import psutil


class Tracked:
    def __init__(self, first: int, variable: str, mark: str) -> None:
        self._variable = variable
        self._mark = mark
        self._told = False
        self._sessions = {first}
        self._members: set[psutil.Process] = set()  # equal by pid and start time, so safe from reuse
        self._unmarked: set[psutil.Process] = set()

    def remain(self) -> bool:
        return self.count() > 0

    def count(self) -> int:
        table: dict[psutil.Process, tuple[int, int]] = {}
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    table[process] = process.ppid(), os.getsid(pid)
        members = {process for process in table if process in self._members or self._marked(process)}
        self._unmarked = table.keys() - members
        while True:
            pids = {process.pid for process in members}
            sessions = self._sessions | {table[process][1] for process in members}
            found = {p for p, (parent, session) in table.items() if parent in pids or session in sessions}
            if found <= members:
                break
            members |= found
        self._members = members
        self._sessions = {table[process][1] for process in members}  # an empty one's id may be used again
        return len(members)

    def terminate(self) -> bool:
        """Send TERM once. False if there is nobody to tell."""
        if not self._told:
            self._send(signal.SIGTERM, signal.SIGCONT)
            self._told = bool(self._members)
        return self._told

    def kill(self) -> None:
        self._send(signal.SIGKILL)

    def _send(self, *signals: int) -> None:
        self.count()
        groups = {}
        for process in sorted(self._members, key=lambda process: process.create_time()):
            with suppress(OSError):
                groups[os.getpgid(process.pid)] = True
        for number in signals:
            for group in groups:
                with suppress(OSError):
                    os.killpg(group, number)

    def _marked(self, process: psutil.Process) -> bool:
        if not self._mark or process in self._unmarked:
            return False
        try:
            return process.environ().get(self._variable) == self._mark
        except (psutil.Error, OSError):
            return False
