"""The I/O process's program: a thread for each channel that the server opens. It ends with the server."""

import os
import pickle
import signal
import socket
import struct
import sys
import threading
import traceback
from contextlib import suppress

LENGTH = struct.Struct("!Q")  # before each answer
# -P: the current folder may be a workspace, whose files must never be imported.
COMMAND = (sys.executable, "-P", "-c", f"import {__name__} as program; program.main()")


def main() -> None:
    for signum in (signal.SIGINT, signal.SIGTERM):  # a server that is told to stop still has work for it
        signal.signal(signum, signal.SIG_IGN)
    control = socket.socket(fileno=sys.stdin.fileno())
    try:
        while descriptors := socket.recv_fds(control, 1, 2)[1]:
            sockets = [socket.socket(fileno=each) for each in descriptors]
            threading.Thread(target=_serve, args=sockets, daemon=True).start()
    finally:
        os._exit(0)


def _serve(calls: socket.socket, side: socket.socket) -> None:
    """The first call makes the subject from `side`, and each later one is given the subject."""
    with calls, side, calls.makefile("rb") as requests, suppress(EOFError, OSError, pickle.UnpicklingError):
        made: list[object] = []
        while True:
            work = pickle.load(requests)
            result = error = None
            try:
                if made:
                    result = work(*made)
                else:
                    made.append(work(side))
            except Exception as failure:
                failure.add_note(traceback.format_exc())
                error = failure
            answer = pickle.dumps((result, error), pickle.HIGHEST_PROTOCOL)
            calls.sendall(LENGTH.pack(len(answer)) + answer)
