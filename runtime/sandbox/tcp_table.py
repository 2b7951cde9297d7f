"""Linux's table of listening TCP sockets. Loaded for every confined command."""

import _socket
import sys

_LISTEN = b"0A"


def listening_sockets(process: int | str) -> dict[int, tuple[str, int]]:
    """The address and port of each, by its inode, in the network namespace of `process`."""
    found = {}
    for name, family in (("tcp", _socket.AF_INET), ("tcp6", _socket.AF_INET6)):
        try:
            with open(f"/proc/{process}/net/{name}", "rb") as table:
                table.readline()
                for line in table:
                    fields = line.split()
                    if fields[3] != _LISTEN:  # those come first
                        break
                    host, port = fields[1].split(b":")
                    words = (int(host[start : start + 8], 16) for start in range(0, len(host), 8))
                    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
                    found[int(fields[9])] = _socket.inet_ntop(family, packed), int(port, 16)
        except (FileNotFoundError, ProcessLookupError):  # no IPv6, or the process has gone
            continue
    return found
