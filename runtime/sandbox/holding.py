"""The program that keeps overlays mounted, in user, mount and network namespaces of its own.

Its arguments are how many of the overlays it cannot do without, and four paths for each.
Its input is a socket. It answers once when the overlays are mounted, and once to each byte: 0 asks for a
remount, and another for a TCP socket of that family. An answer is a line that is empty, or says what went
wrong. It ends when the socket does.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import enum
import _socket
import os
import select
import sys
import time

from stagedoor.runtime.sandbox import launcher
from stagedoor.runtime.sandbox.launcher import NEWNET, NEWNS, NEWUSER, NODEV, NOSUID, REMOUNT, call, mount

# Longer than a keeper's grace when the server has died, so that a command is not cut short.
GRACE_SECONDS = 1.5
KILL_SECONDS = 10
NS_GET_PARENT = 0xB702


def mount_overlay(lower: str, upper: str, work: str, target: str) -> None:
    marker = f"{work}/work/incompat/volatile"  # left by the last mount, and in the way of the next
    if os.path.exists(f"{marker}/dirty"):
        os.unlink(f"{marker}/dirty")
    if os.path.exists(marker):
        os.rmdir(marker)
    # By descriptor, since a comma or a colon in a path would be taken for syntax.
    folders = [os.open(path, os.O_PATH | os.O_DIRECTORY) for path in (lower, upper, work)]
    layers = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{}".format(*folders)
    options = f"userxattr,volatile,index=off,xino=off,{layers}"  # else unmounting syncs the whole disk
    try:
        call(
            f"mounting an overlay on {lower}", "mount", "overlay", target, "overlay", NOSUID | NODEV, options
        )
    finally:
        for folder in folders:
            os.close(folder)


def is_member(pid: str, namespace: os.stat_result) -> bool:
    """Whether a process is in a user namespace, or in one below it."""
    opened = []
    try:
        opened.append(os.open(f"/proc/{pid}/ns/user", os.O_RDONLY))
        while not os.path.samestat(os.fstat(opened[-1]), namespace):
            opened.append(call("asking for a namespace's parent", "ioctl", opened[-1], NS_GET_PARENT))
        return True
    except OSError:
        return False
    finally:
        for file in opened:
            os.close(file)


def signal_members(namespace: os.stat_result, signal: int) -> list[int]:
    """Returns a descriptor for each one that still runs."""
    members = []
    for pid in os.listdir("/proc"):
        if pid.isdigit() and int(pid) != os.getpid() and is_member(pid, namespace):
            try:
                members.append(os.pidfd_open(int(pid)))
                # A command, which has a PID namespace of its own, gets its TERM from its keeper.
                if signal == _signal.SIGKILL or os.path.samefile(f"/proc/{pid}/ns/pid", "/proc/self/ns/pid"):
                    _signal.pidfd_send_signal(members[-1], signal)
            except OSError:
                continue
    return members


def wait_for(members: list[int], deadline: float) -> bool:
    """Closes them. Returns whether any was still running."""
    running = False
    for member in members:
        ended = select.poll()
        ended.register(member)
        if not ended.poll(0):
            running = True
            ended.poll(max(deadline - time.monotonic(), 0) * 1000)
        os.close(member)
    return running


def end_members(namespace: os.stat_result) -> None:
    """Hang up on the other processes of a user namespace, and kill those that stay."""
    if members := signal_members(namespace, _signal.SIGHUP):
        wait_for(members, time.monotonic() + GRACE_SECONDS)
        deadline = time.monotonic() + KILL_SECONDS
        while wait_for(signal_members(namespace, _signal.SIGKILL), deadline) and time.monotonic() < deadline:
            pass


def answer(error: OSError | None = None) -> None:
    os.write(0, (launcher.describe(error).replace(b"\n", b" ") if error else b"") + b"\n")


def answer_with_socket(channel: _socket.socket, family: int) -> None:
    made = _socket.socket(family)
    channel.sendmsg(
        [b"\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, made.fileno().to_bytes(4, sys.byteorder))]
    )
    made.close()


def main() -> None:
    layers = [sys.argv[at : at + 4] for at in range(2, len(sys.argv), 4)]
    mounted: list[str] = []
    try:
        launcher.create_namespaces(NEWUSER | NEWNS | NEWNET)
        launcher.start_loopback()
        for layer in layers:
            try:
                mount_overlay(*layer)
                mounted.append(layer[-1])
            except OSError:
                if len(mounted) < int(sys.argv[1]):
                    raise
    except OSError as error:
        answer(error)
        os._exit(launcher.SETUP_FAILED)
    # Only now is it certain that the namespace is one that it made.
    namespace = os.stat("/proc/self/ns/user")
    try:
        answer()
        channel = _socket.socket(fileno=0)
        while request := channel.recv(1):
            try:
                if request[0]:
                    answer_with_socket(channel, request[0])
                    continue
                for target in mounted:
                    mount("overlay", target, REMOUNT | NOSUID | NODEV)
                answer()
            except OSError as error:
                answer(error)
    finally:
        end_members(namespace)
        os._exit(0)
