"""Runs a command in a holder's overlays. Linux 5.13 or later.

This is a program of its own, started for every command, so it imports next to nothing. Three processes:

    launcher    outside the PID namespace; ends as the command did
    └ init      PID 1; stays while the command's leftovers do, so that they get their TERM and their grace
      └ command with no capabilities

The first two ignore TERM: whoever stops the tree signals every process in it.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import enum
import _socket
import _thread
import os
import sys

from stagedoor.runtime.sandbox import landlock, renames, seccomp
from stagedoor.runtime.sandbox.arranging import arrange, mount_proc
from stagedoor.runtime.sandbox.held import hand_over, take_over
from stagedoor.runtime.sandbox.launcher import (
    NEWIPC,
    NEWNET,
    NEWPID,
    PR_CAPBSET_DROP,
    PR_SET_DUMPABLE,
    PR_SET_PDEATHSIG,
    PRIVATE,
    RECURSIVE,
    SETUP_FAILED,
    STOP_SIGNALS,
    attach,
    clone,
    describe,
    drop_privileges,
    end_like,
    execute,
    given_environment,
    join_holder,
    mount,
    prctl,
)


def split(words: tuple[str, ...], size: int) -> tuple[list[tuple[str, ...]], list[str]]:
    """The groups of `size` words before `--`, and the command after it."""
    end = words[::size].index("--") * size
    return [words[at : at + size] for at in range(0, end, size)], list(words[end + 1 :])


def drop_capabilities() -> None:
    with open("/proc/sys/kernel/cap_last_cap", "rb") as file:
        for capability in range(int(file.read()) + 1):
            prctl(PR_CAPBSET_DROP, capability)
    drop_privileges()


def serve_as_init(command: int, channel: _socket.socket, report: int) -> None:
    os.closerange(0, report)
    if (listener := take_over(channel)) is not None:
        _thread.start_new_thread(renames.serve, (listener,))
    while (ended := os.wait())[0] != command:
        pass
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        prctl(PR_SET_PDEATHSIG, 0)
        os.write(report, b"%d leftovers" % ended[1])
        while True:
            os.wait()
    except ChildProcessError:
        os.write(report, b" %d" % ended[1])
    finally:
        os._exit(0)


def start() -> None:
    """Returns in the process that is to be the command."""
    reading, writing = os.pipe()
    _signal.pthread_sigmask(_signal.SIG_BLOCK, STOP_SIGNALS)
    if init := os.fork():
        os.close(writing)
        end_like(init, reading)
    prctl(PR_SET_PDEATHSIG, _signal.SIGKILL)
    prctl(PR_SET_DUMPABLE, 0)
    os.setsid()
    mount_proc()
    drop_capabilities()
    ours, theirs = _socket.socketpair()
    if command := os.fork():
        theirs.close()
        serve_as_init(command, ours, writing)
    try:
        hand_over(seccomp.hold_renames(), theirs)
    except OSError:  # before Linux 5.19, or below another such filter: a folder's rename may give EXDEV
        theirs.close()


def enter(holder: str, report: str, network: str, cwd: str, *words: str) -> None:
    failed = os.open(report, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    steps, argv = split(words, 3)
    environment = given_environment()
    try:
        join_holder(holder, NEWNET if network == "closed" else 0, NEWPID | NEWIPC)
        prctl(PR_SET_PDEATHSIG, _signal.SIGKILL)
        mount("none", "/", RECURSIVE | PRIVATE)
        arrange(steps)
        os.chdir(cwd)
        start()
        if network == "closed":
            own = [target for verb, target, source in steps if verb == "write" and source != target]
            landlock.restrict_sockets([*own, "/dev/shm"])
    except OSError as error:
        os.write(failed, describe(error))
        os.write(2, b"stagedoor: cannot set up the view: " + describe(error) + b"\n")
        os._exit(SETUP_FAILED)
    execute(argv, environment)


def visit(holder: str, *words: str) -> None:
    shown, argv = split(words, 2)
    environment = {**given_environment(), "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
    try:
        cwd = os.getcwd()
        join_holder(holder, 0)
        for target, tree in [(target, clone(source)) for target, source in shown]:
            attach(tree, target)
        os.chdir(cwd)
    except OSError as error:
        os.write(2, b"stagedoor: cannot enter the draft: " + describe(error) + b"\n")
        os._exit(SETUP_FAILED)
    execute(argv, environment)


def main() -> None:
    (enter if sys.argv[1] == "enter" else visit)(*sys.argv[2:])
