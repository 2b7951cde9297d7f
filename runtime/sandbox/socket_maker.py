"""A program that makes TCP sockets in another process's network namespace, and hands them out.

Its input is a Unix socket. Each byte names an address family, and the answer is a byte: an errno, or 0 with
a descriptor.
"""

import _socket
import os
import sys

from stagedoor.runtime.sandbox.launcher import call


def main() -> None:
    for space in [os.open(f"/proc/{sys.argv[1]}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]:
        call("entering the draft", "setns", space, 0)
    channel = _socket.socket(fileno=0)
    while family := channel.recv(1):
        try:
            made = _socket.socket(family[0])
        except OSError as error:
            channel.send(bytes([error.errno or 1]))
            continue
        passed = made.fileno().to_bytes(4, sys.byteorder)
        channel.sendmsg([b"\0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed)])
        made.close()
