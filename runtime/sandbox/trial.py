"""The probe's program. It runs confined, tries each thing on what the probe has laid out, and tells."""

import _signal  # type: ignore[import-not-found]  # `signal` would import enum
import _socket
import os
import sys


def write(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))


def read(path: str) -> None:
    if not os.read(os.open(path, os.O_RDONLY), 1):
        raise OSError("it is empty")


def connect(port: str) -> None:
    socket = _socket.socket()
    socket.settimeout(5)
    socket.connect(("127.0.0.1", int(port)))


def send(port: str) -> None:
    _socket.socket(type=_socket.SOCK_DGRAM).sendto(b".", ("127.0.0.1", int(port)))


def main() -> None:
    attempts = {
        "write": write,
        "chmod": lambda path: os.chmod(path, 0o700),
        "read": read,
        "signal": lambda pid: os.kill(int(pid), _signal.SIGCONT),  # which does nothing to a running process
        "connect": connect,
        "send": send,
    }
    for word in sys.argv[1:]:
        name, _, subject = word.partition("=")
        try:
            attempts[name](subject)
            print("done")
        except OSError as error:
            print(error.strerror or error)
