"""Runs a command under Landlock and seccomp. Linux 6.2 or later.

This is a program of its own, started for every command, so it imports next to nothing. Three processes:

    guard       ends as the command did
    └ referee   answers held calls; stays while the command's leftovers do, and inherits them
      └ command with no capabilities

The first two ignore TERM. Should the referee die, every call that it would have answered fails.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import enum
import _socket
import _thread
import os
import sys

from stagedoor.runtime.sandbox import landlock, seccomp
from stagedoor.runtime.sandbox.held import hand_over, take_over
from stagedoor.runtime.sandbox.launcher import (
    SETUP_FAILED,
    STOP_SIGNALS,
    call,
    describe,
    drop_privileges,
    end_like,
    execute,
    given_environment,
    prctl,
)
from stagedoor.runtime.sandbox.referee import Referee

NAME = b"stagedoor-guard"  # by which the keeper knows a wrapper
PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 15, 36
OPTIONS = ("write", "hide", "read", "protect", "listeners", "port", "version")

Options = dict[str, list[str]]


def restrict(options: Options, referee: _socket.socket) -> None:
    version = min([landlock.version(), *map(int, options["version"])])
    if version < landlock.TRUNCATE_VERSION:
        raise OSError("it needs Linux 6.2 or later, with Landlock turned on")
    has_signals = version >= landlock.SIGNALS_VERSION
    landlock.restrict_files(
        options["write"], options["hide"], options["read"], options["protect"], signals=has_signals
    )
    hand_over(seccomp.install(signals=not has_signals, network=bool(options["listeners"])), referee)


def serve_as_referee(options: Options, command: int, channel: _socket.socket, report: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)
    if (listener := take_over(channel)) is not None:
        ports = [int(port) for port in options["port"]]
        referee = Referee(
            options["write"], options["hide"] + options["protect"], "".join(options["listeners"]), ports
        )
        _thread.start_new_thread(referee.serve, (listener,))
    while (ended := os.wait())[0] != command:
        pass
    try:
        os.write(report, b"%d leftovers" % ended[1])
        while True:
            os.wait()
    finally:
        os._exit(0)


def main() -> None:
    end = sys.argv.index("--")
    options: Options = {name: [] for name in OPTIONS}
    for word in sys.argv[1:end]:
        name, _, value = word.partition("=")
        options[name].append(value)
    try:
        environment = given_environment()
        drop_privileges()
        reading, writing = os.pipe()
        _signal.pthread_sigmask(_signal.SIG_BLOCK, STOP_SIGNALS)
        call("naming the guard", "prctl", PR_SET_NAME, NAME, 0, 0, 0)
        if referee := os.fork():
            os.close(writing)
            end_like(referee, reading)
        prctl(PR_SET_CHILD_SUBREAPER, 1)
        ours, theirs = _socket.socketpair()
        if command := os.fork():
            theirs.close()
            serve_as_referee(options, command, ours, writing)
        os.setsid()
        restrict(options, theirs)
        execute(sys.argv[end + 1 :], environment)
    except OSError as error:
        os.write(2, b"stagedoor: cannot confine the command: " + describe(error) + b"\n")
        os._exit(SETUP_FAILED)
