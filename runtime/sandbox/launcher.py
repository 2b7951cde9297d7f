"""System calls that Python lacks, and the steps that the programs of this folder share.

Loaded for every command, so it imports next to nothing.
"""

import _ctypes  # `ctypes` takes as long to load as Python does
import _signal  # type: ignore[import-not-found]  # `signal` would import enum
import os
import sys

SETUP_FAILED = 125

NEWNS, NEWIPC, NEWUSER, NEWPID, NEWNET = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
RDONLY, NOSUID, NODEV, NOEXEC, REMOUNT, RECURSIVE, PRIVATE = 1, 2, 4, 8, 32, 0x4000, 0x40000
OPEN_TREE, MOVE_MOUNT, PIDFD_OPEN, MOUNT_SETATTR = 428, 429, 434, 442  # the same on every architecture in use
AT_FDCWD, AT_RECURSIVE, OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH = -100, 0x8000, 1, 4
AT_SYMLINK_NOFOLLOW = 0x100
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 1, 4, 24, 38
CAPABILITIES_VERSION = 0x20080522
AF_INET, SOCK_DGRAM, SIOCSIFFLAGS, IFF_UP = 2, 2, 0x8914, 1

STOP_SIGNALS = (_signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP)


class Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


class Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


class Libc:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


def call(step: str, function: str, *args: int | str | bytes | None) -> int:
    words = [
        Long(arg) if isinstance(arg, int) else os.fsencode(arg) if isinstance(arg, str) else arg
        for arg in args
    ]
    result: int = Function((function, Libc))(*words)  # type: ignore[arg-type]
    if result < 0:
        raise OSError(_ctypes.get_errno(), os.strerror(_ctypes.get_errno()), step)
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", "prctl", option, value, 0, 0, 0)


def mount(kind: str, target: str, flags: int, options: str | None = None) -> None:
    call(f"mounting {kind}", "mount", kind, target, kind, flags, options)


def clone(path: str, flags: int = 0) -> int:
    """A copy of the mounts at `path` as they are now, attached nowhere."""
    flags |= OPEN_TREE_CLONE | AT_RECURSIVE | os.O_CLOEXEC
    return call(f"binding {path}", "syscall", OPEN_TREE, AT_FDCWD, path, flags)


def attach(tree: int, target: str) -> None:
    call(f"binding {target}", "syscall", MOVE_MOUNT, tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH)
    os.close(tree)


def seal(path: str, attributes: int = RDONLY, flags: int = 0) -> None:
    packed = attributes.to_bytes(8, sys.byteorder) + bytes(24)
    call(f"making {path} read-only", "syscall", MOUNT_SETATTR, AT_FDCWD, path, flags, packed, len(packed))


def write(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(os.fsencode(text))


def describe(error: OSError) -> bytes:
    return os.fsencode(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def create_namespaces(kinds: int) -> None:
    user, group = os.geteuid(), os.getegid()
    call("creating namespaces", "unshare", kinds)
    write("/proc/self/setgroups", "deny")
    write("/proc/self/uid_map", f"{user} {user} 1")
    write("/proc/self/gid_map", f"{group} {group} 1")


def start_loopback() -> None:
    probe = call("starting loopback", "socket", AF_INET, SOCK_DGRAM, 0)
    request = b"lo".ljust(16, b"\0") + IFF_UP.to_bytes(2, sys.byteorder) + bytes(22)
    call("starting loopback", "ioctl", probe, SIOCSIFFLAGS, request)
    os.close(probe)


def join_holder(pid: str, shared: int, own: int = 0) -> None:
    """Take a copy of its mounts."""
    holder = call("finding the overlay", "syscall", PIDFD_OPEN, int(pid), 0)
    call("entering the overlay", "setns", holder, NEWUSER | NEWNS | shared)
    os.close(holder)
    call("creating namespaces", "unshare", NEWNS | own)


def drop_privileges() -> None:
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    header = CAPABILITIES_VERSION.to_bytes(4, sys.byteorder) + bytes(4)
    call("dropping capabilities", "capset", header, bytes(24))


def execute(argv: list[str], environment: dict[str, str]) -> None:
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ, *STOP_SIGNALS):
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    name = argv[0]
    folders = [""] if "/" in name else environment.get("PATH", os.defpath).split(":")
    reason, code = "command not found", 127
    for folder in folders:
        try:
            os.execve(os.path.join(folder, name), argv, environment)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            reason, code = str(error.strerror), 126
    os.write(2, os.fsencode(f"{name}: {reason}\n"))
    os._exit(code)


def end_like(init: int, report: int) -> None:
    words = os.read(report, 64).split()
    status = 0 if b"leftovers" in words else os.waitpid(init, 0)[1]
    code = os.waitstatus_to_exitcode(int(words[0]) if words else status)
    if code < 0:
        prctl(PR_SET_DUMPABLE, 0)
        if -code != _signal.SIGKILL:
            _signal.signal(-code, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    os._exit(code)


def given_environment() -> dict[str, str]:
    """Python may have added a locale to its own."""
    with open("/proc/self/environ", "rb") as file:
        pairs = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0")]
    return {name: value for name, _, value in pairs if name}
