"""Runs a command in an overlay view. Linux 5.12 or later.

This is a program of its own, started for every command, so it imports next to nothing. Three processes:

    launcher    outside the PID namespace; ends as the command did
    └ init      PID 1; stays while the command's leftovers do, so that they get their TERM and their grace
      └ command with no capabilities

The first two ignore TERM: whoever stops the tree signals every process in it.
"""

import _ctypes  # `ctypes` takes as long to load as Python does
import _signal  # type: ignore[import-not-found]  # `signal` would import enum
import marshal
import os
import sys

SETUP_FAILED = 125
PLAN, STARTED, FAILED = "plan", "started", "failed"  # files in the view's folder

NEWNS, NEWIPC, NEWUSER, NEWPID, NEWNET = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
RDONLY, NOSUID, NODEV, NOEXEC, REMOUNT, RECURSIVE, PRIVATE = 1, 2, 4, 8, 32, 0x4000, 0x40000
OPEN_TREE, MOVE_MOUNT, PIDFD_OPEN, MOUNT_SETATTR = 428, 429, 434, 442  # the same on every architecture in use
AT_FDCWD, AT_RECURSIVE, OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH = -100, 0x8000, 1, 4
AT_SYMLINK_NOFOLLOW = 0x100
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 1, 4, 24, 38
CAPABILITIES_VERSION = 0x20080522
AF_INET, SOCK_DGRAM, SIOCSIFFLAGS, IFF_UP = 2, 2, 0x8914, 1

DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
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


def enter_namespaces(network: bool) -> None:
    create_namespaces(NEWUSER | NEWNS | NEWPID | NEWIPC | (0 if network else NEWNET))
    mount("none", "/", RECURSIVE | PRIVATE)
    if not network:
        start_loopback()


def mount_overlay(folder: str, layer: str, root: str) -> None:
    def name(path: str) -> str:
        # By descriptor, since a comma or a colon in a path would be taken for syntax.
        return f"/proc/self/fd/{os.open(path, os.O_PATH | os.O_DIRECTORY)}"

    real = name(root)
    if layer.startswith(root.rstrip("/") + "/"):
        # One lower layer may not lie in another, so the real folder goes behind an overlay of its own.
        mount("tmpfs", f"{folder}/mount", RDONLY)
        mount("overlay", f"{folder}/real", RDONLY, f"userxattr,lowerdir={real}:{name(f'{folder}/mount')}")
        real = name(f"{folder}/real")
    layers = f"lowerdir={name(layer)}:{real},upperdir={name(f'{folder}/upper')}"
    # Nothing here outlives a crash, and without `volatile` unmounting would sync the whole disk.
    options = f"userxattr,volatile,index=off,xino=off,{layers},workdir={name(f'{folder}/work')}"
    mount("overlay", f"{folder}/mount", NOSUID | NODEV, options)


def make_mount_point(path: str, is_folder: bool) -> None:
    """Under the chat's temp folder, an earlier command may have left anything on the way."""
    parent = os.path.dirname(path)
    if parent != path:
        make_mount_point(parent, True)
    if os.path.islink(path) or (os.path.exists(path) and os.path.isdir(path) != is_folder):
        os.unlink(path)
    if is_folder:
        os.makedirs(path, exist_ok=True)
    elif not os.path.exists(path):
        write(path, "")


def mount_devices(devices: dict[str, int]) -> None:
    mount("tmpfs", "/dev", NOSUID, "mode=755")
    for path, device in devices.items():
        write(path, "")
        attach(device, path)
        seal(path)
    os.mkdir("/dev/pts")
    mount("devpts", "/dev/pts", NOSUID | NOEXEC, "newinstance,ptmxmode=0666,mode=620")
    os.mkdir("/dev/shm")
    mount("tmpfs", "/dev/shm", NOSUID | NODEV)
    os.symlink("pts/ptmx", "/dev/ptmx")
    os.symlink("/proc/self/fd", "/dev/fd")
    for number, stream in enumerate(("stdin", "stdout", "stderr")):
        os.symlink(f"/proc/self/fd/{number}", f"/dev/{stream}")


def arrange(mounts: list[tuple[str, str | None]], links: dict[str, str], read_only: list[str]) -> None:
    """Make all read-only, then put each source at its target, in order. No source hides the target."""
    devices = {path: clone(path) for name in DEVICES if os.path.exists(path := f"/dev/{name}")}
    sources = {target: (clone(source), os.path.isdir(source)) for target, source in mounts if source}
    seal("/", RDONLY | NOSUID | NODEV, AT_RECURSIVE)
    mount_devices(devices)
    covers = ["/dev"]
    for target, source in mounts:
        if source:
            tree, is_folder = sources[target]
            make_mount_point(target, is_folder)
            attach(tree, target)
            if target in read_only:
                seal(target, RDONLY | NOSUID | NODEV, AT_RECURSIVE)
        elif os.path.isdir(target):
            mount("tmpfs", target, NOSUID | NODEV, "mode=755")
            covers.append(target)
        elif os.path.exists(target):
            attach(clone("/dev/null"), target)
    for path, destination in links.items():
        if not os.path.lexists(path):
            os.symlink(destination, path)
    for target in covers:
        seal(target)


def mount_proc() -> None:
    mount("proc", "/proc", NOSUID | NODEV | NOEXEC)
    # Root may write to the kernel's settings by ownership alone.
    for name in os.listdir("/proc"):
        path = f"/proc/{name}"
        if not name.isdigit() and not os.path.islink(path):
            status = os.stat(path)
            if status.st_mode & 0o40200 and status.st_uid == os.geteuid():
                attach(clone(path), path)
                seal(path)


def drop_privileges() -> None:
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    header = CAPABILITIES_VERSION.to_bytes(4, sys.byteorder) + bytes(4)
    call("dropping capabilities", "capset", header, bytes(24))


def become(argv: list[str], environment: dict[str, str]) -> None:
    with open("/proc/sys/kernel/cap_last_cap", "rb") as file:
        for capability in range(int(file.read()) + 1):
            prctl(PR_CAPBSET_DROP, capability)
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    execute(argv, environment)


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


def serve_as_init(command: int, report: int) -> None:
    os.closerange(0, report)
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


def start(cwd: str, argv: list[str], environment: dict[str, str]) -> None:
    reading, writing = os.pipe()
    _signal.pthread_sigmask(_signal.SIG_BLOCK, STOP_SIGNALS)
    if init := os.fork():
        os.close(writing)
        end_like(init, reading)
    prctl(PR_SET_PDEATHSIG, _signal.SIGKILL)
    prctl(PR_SET_DUMPABLE, 0)
    os.setsid()
    mount_proc()
    os.chdir(cwd)
    if command := os.fork():
        serve_as_init(command, writing)
    become(argv, environment)


def run(folder: str, cwd: str, argv: list[str]) -> None:
    started, failed = (os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT) for name in (STARTED, FAILED))
    with open(f"{folder}/{PLAN}", "rb") as file:
        plan = marshal.load(file)
    environment = given_environment()
    try:
        enter_namespaces(plan["network"])
        prctl(PR_SET_PDEATHSIG, _signal.SIGKILL)
        mount_overlay(folder, plan["layer"], plan["root"])
        arrange(plan["mounts"], plan["links"], plan["read_only"])
        os.write(started, b"%d" % os.getpid())
        start(cwd, argv, environment)
    except OSError as error:
        reason = os.fsencode(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        os.write(failed, reason)
        os.write(2, b"stagedoor: cannot set up the view: " + reason + b"\n")
        os._exit(SETUP_FAILED)


def remount(launcher: str, root: str) -> None:
    """Make a live overlay forget the names that it has looked up."""
    spaces = [os.open(f"/proc/{launcher}/ns/{kind}", os.O_RDONLY) for kind in ("user", "mnt")]
    for space in spaces:
        call("entering the view", "setns", space, 0)
    mount("overlay", root, REMOUNT | NOSUID | NODEV)


def main() -> None:
    action, subject, *rest = sys.argv[1:]
    if action == "run":
        run(subject, rest[0], rest[1:])
    else:
        remount(subject, *rest)
