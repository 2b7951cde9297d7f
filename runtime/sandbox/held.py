"""A call that a seccomp filter holds, as the process that answers it sees it. Loaded for every command."""

import _socket
import errno
import fcntl
import os
import select
from _struct import pack, unpack

from stagedoor.runtime.sandbox.launcher import AT_FDCWD, call
from stagedoor.runtime.sandbox.seccomp import NUMBERS

_RECEIVE, _ANSWER, _STILL_WAITS, _ADD_FILE = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_NAMES = {number: name for name, number in NUMBERS.items()}
_PIDFD_GETFD = 438
_PATH_BYTES = 4096


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def signed(argument: int) -> int:
    """What the kernel makes of it as an `int`."""
    return (argument + 2**31) % 2**32 - 2**31


class Held:
    """A call that waits for its answer."""

    def __init__(self, listener: int, notice: bytearray) -> None:
        self.id, self.thread, _, number, _, _, *self.arguments = unpack("QIIiIQ6Q", notice)
        self.name = _NAMES[number]
        self._listener = listener
        self._opened: list[int] = []

    def own(self, file: int) -> int:
        """Close `file` with the answer. If the caller still waits, its id named nobody else meanwhile."""
        self._opened.append(file)
        fcntl.ioctl(self._listener, _STILL_WAITS, pack("Q", self.id))
        return file

    def read(self, address: int, count: int, *, exactly: bool = True) -> bytes:
        memory = self.own(os.open(f"/proc/{self.thread}/mem", os.O_RDONLY))
        try:
            data = os.pread(memory, count, address % 2**56)  # the top byte may be a tag
        except OSError:
            raise failure(errno.EFAULT) from None
        if exactly and len(data) < count:
            raise failure(errno.EFAULT)
        return data

    def text(self, address: int) -> bytes:
        text, end, _ = self.read(address, _PATH_BYTES, exactly=False).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG)
        return text

    def find(self, folder: int, path: bytes, *, follow: bool = True) -> str:
        """A path of ours that stays on the file that the caller means. An empty `path` means `folder`."""
        process = b"/proc/%d/" % self.thread
        for alias, meant in ((b"/proc/self/", process), (b"/dev/fd/", process + b"fd/")):
            if path.startswith(alias):
                path = meant + path.removeprefix(alias)
        base = process + (b"cwd" if folder == AT_FDCWD else b"fd/%d" % folder)
        flags = os.O_PATH | (0 if follow or not path else os.O_NOFOLLOW)
        return f"/proc/self/fd/{self.own(os.open(os.path.join(base, path) if path else base, flags))}"

    def borrow(self, file: int) -> int:
        """The caller's open file, as one of ours."""
        with open(f"/proc/{self.thread}/status", "rb") as status:
            process = int(status.read().partition(b"\nTgid:")[2].split()[0])
        handle = self.own(os.pidfd_open(process))
        return self.own(call("borrowing a file", "syscall", _PIDFD_GETFD, handle, signed(file), 0))

    def lend(self, file: int, flags: int) -> int:
        request = bytearray(pack("QIIII", self.id, 0, file, 0, flags & os.O_CLOEXEC))
        return int(fcntl.ioctl(self._listener, _ADD_FILE, request))

    def answer(self, result: int | None, error: int = 0) -> None:
        """None lets the call through."""
        for file in self._opened:
            os.close(file)
        try:
            fcntl.ioctl(self._listener, _ANSWER, pack("QqiI", self.id, result or 0, -error, result is None))
        except FileNotFoundError:  # the caller was killed
            return


def next_held(listener: int) -> Held | None:
    """None once no process has the filter any more."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while not waiting.poll()[0][1] & select.POLLHUP:
        notice = bytearray(80)
        try:
            fcntl.ioctl(listener, _RECEIVE, notice)
        except (FileNotFoundError, InterruptedError):  # the caller gave up
            continue
        return Held(listener, notice)
    return None


def hand_over(listener: int, channel: _socket.socket) -> None:
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, pack("i", listener))])
    os.close(listener)


def take_over(channel: _socket.socket) -> int | None:
    passed = channel.recvmsg(1, _socket.CMSG_LEN(4))[1]
    return int(unpack("i", passed[0][2])[0]) if passed else None
