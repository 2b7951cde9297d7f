"""Answers the calls that the seccomp filter holds. Loaded for every command.

A caller can change a path or an address after it was looked at. So the referee makes such a call itself, on
its own copy and with no more rights than the caller has. Only a call of plain numbers is let through.
"""

import _socket
import _thread
import errno
import fcntl
import os
from _struct import unpack_from

from stagedoor.runtime.sandbox.held import Held, failure, next_held, signed
from stagedoor.runtime.sandbox.launcher import AT_FDCWD, AT_SYMLINK_NOFOLLOW, call
from stagedoor.runtime.sandbox.seccomp import ATTRIBUTE_CALLS, TIOCGPTPEER
from stagedoor.runtime.sandbox.tcp_table import listening_sockets

_AT_EMPTY_PATH = 0x1000
_ADDRESS_BYTES, _XATTR_BYTES = 128, 65536
# Of the calls that take a folder and a path: which argument has their flags.
_AT_CALLS = {"fchmodat": None, "fchmodat2": 3, "fchownat": 4, "futimesat": None, "utimensat": 3}
_MAPPED = bytes(10) + b"\xff\xff"
_THIS_MACHINE = (bytes(4), bytes(16), bytes(15) + b"\1")


class Referee:
    def __init__(self, writable: list[str], barred: list[str], listeners: str, ports: list[int]) -> None:
        self._places = {**dict.fromkeys([*writable, "/dev/shm"], True), **dict.fromkeys(barred, False)}
        self._listeners = listeners
        self._ports = ports

    def serve(self, listener: int) -> None:
        while held := next_held(listener):
            if held.name != "connect":
                self._answer(held)
                continue
            try:
                _thread.start_new_thread(self._answer, (held,))  # it may wait for a busy server
            except RuntimeError:
                held.answer(0, errno.EAGAIN)

    def _answer(self, held: Held) -> None:
        try:
            result = self._decide(held)
        except OSError as error:
            held.answer(0, error.errno or errno.EPERM)
        except (ValueError, OverflowError):
            held.answer(0, errno.EINVAL)
        else:
            held.answer(result)

    def _decide(self, held: Held) -> int | None:
        if held.name in ATTRIBUTE_CALLS:
            self._set_attribute(held)
        elif held.name == "connect":
            self._connect(held)
        elif held.name == "listen":
            self._listen(held)
        elif held.name == "socket":
            return _lend_mute_socket(held)
        elif held.name == "ioctl":
            # The other end of a terminal that the caller has made. It can open none by name.
            flags = signed(held.arguments[2])
            peer = fcntl.ioctl(held.borrow(held.arguments[0]), TIOCGPTPEER, flags | os.O_NOCTTY)
            return held.lend(held.own(peer), flags)
        else:
            _check_target(signed(held.arguments[2 if held.name == "fcntl" else 0]))
            return None
        return 0

    def _check_writable(self, file: str) -> None:
        path = os.readlink(file)
        nameless = not path.startswith("/") or os.stat(file).st_nlink == 0
        while path and path not in self._places:
            path = path.rpartition("/")[0]
        if not (nameless or self._places.get(path or "/")):
            raise failure(errno.EACCES)

    def _set_attribute(self, held: Held) -> None:
        name, (first, *rest) = held.name, held.arguments
        if name in _AT_CALLS:
            flags = 0 if (index := _AT_CALLS[name]) is None else held.arguments[index]
            address, *rest = rest
            path = held.text(address) if address else b""
            if address and not path and not flags & _AT_EMPTY_PATH:
                raise failure(errno.ENOENT)
            file = held.find(signed(first), path, follow=not flags & AT_SYMLINK_NOFOLLOW)
        elif name.startswith("f"):
            file = held.find(signed(first), b"")
        elif path := held.text(first):
            file = held.find(AT_FDCWD, path, follow=not name.startswith("l"))
        else:
            raise failure(errno.ENOENT)
        self._check_writable(file)
        if "chmod" in name:
            os.chmod(file, rest[0] & 0o7777)
        elif "chown" in name:
            call(name, "chown", file, rest[0], rest[1])
        elif "removexattr" in name:
            os.removexattr(file, held.text(rest[0]))
        elif "setxattr" in name:
            if rest[2] > _XATTR_BYTES:
                raise failure(errno.E2BIG)
            os.setxattr(file, held.text(rest[0]), held.read(rest[1], rest[2]), signed(rest[3]))
        else:
            times = held.read(rest[0], 16 if name == "utime" else 32) if rest[0] else None
            if name == "utimensat":
                call(name, name, AT_FDCWD, file, times, 0)
            else:
                call(name, "utime" if name == "utime" else "utimes", file, times)

    def _connect(self, held: Held) -> None:
        socket, length = held.borrow(held.arguments[0]), signed(held.arguments[2])
        if not 2 <= length <= _ADDRESS_BYTES:
            raise failure(errno.EINVAL)
        address = held.read(held.arguments[1], length)
        family, padded = unpack_from("H", address)[0], address.ljust(_ADDRESS_BYTES, b"\0")
        if family == _socket.AF_UNIX and padded[2]:
            file = held.find(AT_FDCWD, padded[2:].partition(b"\0")[0])
            self._check_writable(file)
            address = address[:2] + file.encode()
        elif family in (_socket.AF_INET, _socket.AF_INET6):
            host = padded[4:8] if family == _socket.AF_INET else padded[8:24].removeprefix(_MAPPED)
            if host not in _THIS_MACHINE and not (len(host) == 4 and host[0] == 127):
                raise failure(errno.ENETUNREACH)
            if not self._may_reach(int.from_bytes(padded[2:4]), host):
                raise failure(errno.ECONNREFUSED)
        else:
            raise failure(errno.EACCES)
        call("connect", "connect", socket, address, len(address))

    def _may_reach(self, port: int, host: bytes) -> bool:
        if port in self._ports and host in (b"\x7f\0\0\1", *_THIS_MACHINE):
            return True
        found = [inode for inode, (_, at) in listening_sockets("self").items() if at == port]
        return bool(found) and all(os.path.exists(f"{self._listeners}/{inode}") for inode in found)

    def _listen(self, held: Held) -> None:
        file = held.borrow(held.arguments[0])
        socket = _socket.socket(fileno=file)
        try:
            if socket.family != _socket.AF_UNIX:
                # A server on every address would let other machines in. Undoing this takes a capability.
                if socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, 16) != b"lo\0":
                    socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
                os.close(os.open(f"{self._listeners}/{os.fstat(file).st_ino}", os.O_CREAT, 0o600))
            socket.listen(signed(held.arguments[1]))
        finally:
            socket.detach()


def _lend_mute_socket(held: Held) -> int:
    """A UDP socket that can never send. Java lists the interfaces with one, and Gradle must bind one."""
    family, kind = map(signed, held.arguments[:2])
    file = held.own(call("socket", "socket", family, kind, 0))
    call("setsockopt", "setsockopt", file, _socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo", 2)
    try:
        call("shutdown", "shutdown", file, _socket.SHUT_WR)
    except OSError as error:  # which Linux gives although it has shut it
        if error.errno != errno.ENOTCONN:
            raise
    return held.lend(file, kind)


def _check_target(target: int) -> None:
    """As `kill` names them: a process or thread, the caller's group, or minus another group."""
    if target > 0:
        found = [target] if _parent_and_group(target) else []
    elif target < -1:
        everyone = (int(name) for name in os.listdir("/proc") if name.isdigit())
        found = [pid for pid in everyone if _parent_and_group(pid)[1:] == [-target]]
    elif target == 0:
        return
    else:
        raise failure(errno.EPERM)
    if not found:
        raise failure(errno.ESRCH)
    # A group lies in one session, and the command has its own. So one member speaks for all.
    if not any(map(_is_below_us, found)):
        raise failure(errno.EPERM)


def _is_below_us(pid: int) -> bool:
    while known := _parent_and_group(pid):
        if (pid := known[0]) == os.getpid():
            return True
    return False


def _parent_and_group(pid: int) -> list[int]:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return [int(field) for field in file.read().rpartition(b")")[2].split()[1:3]]
    except OSError:
        return []
