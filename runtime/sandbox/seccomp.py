"""The seccomp filter for what Landlock leaves open. Loaded for every command.

A filter sees a call's numbers, but not the paths and addresses that they point to. So it refuses what it can
judge, and holds the rest for the referee.
"""

import _ctypes
import errno
import os
from _struct import pack

from stagedoor.runtime.sandbox.launcher import call

# Each call's number on x86-64 and on ARM64.
_NUMBERS = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "pidfd_send_signal": (424, 424),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240), "prlimit64": (302, 261),
    "socket": (41, 198), "socketpair": (53, 199), "connect": (42, 203), "listen": (50, 201),
    "setsockopt": (54, 208),
    "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "ioctl": (16, 29), "fcntl": (72, 25), "seccomp": (317, 277), "io_uring_setup": (425, 425),
    "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276),
}  # fmt: skip
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_COLUMN, _ARCHITECTURE = _MACHINES.get(os.uname().machine, (0, 0))
NUMBERS = {name: number for name, row in _NUMBERS.items() if (number := row[_COLUMN]) is not None}
# From `setxattrat` on. Programs fall back from calls so new, and we cannot know what later ones will do.
_FIRST_UNKNOWN = 463

ATTRIBUTE_CALLS = [name for name in NUMBERS if any(k in name for k in ("chmod", "chown", "utime", "xattr"))]
SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")

_ALLOW, _HOLD, _ERROR = 0x7FFF0000, 0x7FC00000, 0x50000
_REFUSE, _MISSING = _ERROR | errno.EPERM, _ERROR | errno.ENOSYS
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALL = 0xFFFFFFFF
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK, _STREAM, _SEQPACKET, _TCP = 1, 2, 10, 16, 1, 5, 6
_DATAGRAM, _UDP, _IP, _IPV6 = 2, 17, 0, 41
# To join a multicast group is to send a packet that names it.
_JOINS = {_IP: (35, 39, 42, 46), _IPV6: (20, 27, 42, 46)}
_SIGURG, _F_SETOWN, _F_SETOWN_EX, _MSG_FASTOPEN = 23, 8, 15, 0x20000000
TIOCGPTPEER, _SET_OWNER_IOCTLS = 0x5441, (0x8901, 0x8902)
# Typing into a terminal; and a file's flags, version and fs-verity, which need no descriptor that can write.
_REFUSED_IOCTLS = (0x5412, 0x541C, 0x40086602, 0x401C5820, 0x40087602, 0x40086604, 0x40806685)

Test = tuple[int, int, int]  # an argument's index, a mask, and the value that must be left
Rule = tuple[str, list[Test], int]


class _Byte(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "B"


def install(*, signals: bool, network: bool) -> int:
    """Filter this process for good, also its `signals` and `network` if told. Gives the referee's end."""
    rules = [*_file_rules(), *(_signal_rules() if signals else ()), *(_network_rules() if network else ())]
    return _load(_compile(rules, unknown=_MISSING))


def hold_renames() -> int:
    """Forbid nothing, but let another process see each rename first. Gives that one's end."""
    return _load(_compile([(name, [], _HOLD) for name in NUMBERS if "rename" in name], unknown=_ALLOW))


def _load(code: bytes) -> int:
    if not _ARCHITECTURE:
        raise OSError(f"there is no seccomp filter for {os.uname().machine}")
    memory = (_Byte * len(code)).from_buffer_copy(code)
    header = pack("HP", len(code) // 8, _ctypes.addressof(memory))
    return call("starting seccomp", "syscall", NUMBERS["seccomp"], 1, _NEW_LISTENER | _WAIT_KILLABLE, header)


def _file_rules() -> list[Rule]:
    # A ring makes calls that no filter sees, and the kernel's keyrings hold credentials.
    missing = ("io_uring_setup", "add_key", "request_key", "keyctl")
    return [
        *((name, [], _HOLD) for name in ATTRIBUTE_CALLS),
        *((name, [], _MISSING) for name in missing),
        *(("ioctl", [(1, _ALL, request)], _REFUSE) for request in _REFUSED_IOCTLS),
        ("ioctl", [(1, _ALL, TIOCGPTPEER)], _HOLD),
        ("seccomp", [(1, _NEW_LISTENER, _NEW_LISTENER)], _REFUSE),  # it would answer in the referee's place
        ("prlimit64", [(0, _ALL, 0)], _ALLOW),
        ("prlimit64", [], _HOLD),  # a limit can end another process
    ]


def _signal_rules() -> list[Rule]:
    return [
        ("tgkill", [(2, _ALL, _SIGURG)], _ALLOW),  # harmless, and Go sends it all the time
        *((name, [], _HOLD) for name in SIGNAL_CALLS),
        ("pidfd_send_signal", [], _MISSING),
        ("fcntl", [(1, _ALL, _F_SETOWN)], _HOLD),
        ("fcntl", [(1, _ALL, _F_SETOWN_EX)], _REFUSE),
        *(("ioctl", [(1, _ALL, request)], _REFUSE) for request in _SET_OWNER_IOCTLS),
    ]


def _network_rules() -> list[Rule]:
    """Only sockets that must connect before they send, so that the referee sees every address."""
    unix = [[(0, _ALL, _AF_UNIX), (1, 0xF, kind)] for kind in (_STREAM, _SEQPACKET)]
    tcp = [
        [(0, _ALL, family), (1, 0xF, _STREAM), (2, _ALL, protocol)]
        for family in (_AF_INET, _AF_INET6)
        for protocol in (0, _TCP)
    ]
    udp = [
        [(0, _ALL, family), (1, 0xF, _DATAGRAM), (2, _ALL, protocol)]
        for family in (_AF_INET, _AF_INET6)
        for protocol in (0, _UDP)
    ]
    joins = [[(1, _ALL, level), (2, _ALL, option)] for level, options in _JOINS.items() for option in options]
    interfaces = [(0, _ALL, _AF_NETLINK), (2, _ALL, 0)]
    flags = {"sendto": 3, "sendmsg": 2, "sendmmsg": 3}
    return [
        *(("socket", tests, _ALLOW) for tests in (*unix, *tcp, interfaces)),
        *(("socketpair", tests, _ALLOW) for tests in unix),
        *(("socket", tests, _HOLD) for tests in udp),  # it gets one that cannot send
        *(("setsockopt", tests, _REFUSE) for tests in joins),
        ("socket", [], _REFUSE),
        ("socketpair", [], _REFUSE),
        *((name, [(index, _MSG_FASTOPEN, _MSG_FASTOPEN)], _REFUSE) for name, index in flags.items()),
        ("connect", [], _HOLD),
        ("listen", [], _HOLD),
    ]


def _compile(rules: list[Rule], *, unknown: int) -> bytes:
    """The first rule whose tests all pass decides. A call with none is allowed."""
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), (_RETURN, 0, 0, unknown)]
    code += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN), (_RETURN, 0, 0, unknown)]
    for name, tests, verdict in rules:
        checks = [(0, _ALL, NUMBERS[name]), *((16 + 8 * index, mask, value) for index, mask, value in tests)]
        for done, (offset, mask, value) in enumerate(checks, 1):
            to_next_rule = 3 * (len(checks) - done) + 1
            code += [(_LOAD, 0, 0, offset), (_AND, 0, 0, mask), (_IF_EQUAL, 0, to_next_rule, value)]
        code.append((_RETURN, 0, 0, verdict))
    code.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(pack("HBBI", *step) for step in code)
