"""Puts together what a command in an overlay sees of the machine. Loaded for every command."""

import os

from stagedoor.runtime.sandbox.launcher import (
    AT_RECURSIVE,
    AT_SYMLINK_NOFOLLOW,
    NODEV,
    NOEXEC,
    NOSUID,
    RDONLY,
    attach,
    clone,
    mount,
    seal,
    write,
)

DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


def arrange(steps: list[tuple[str, ...]]) -> None:
    """Make all read-only, then take the steps in order."""
    devices = {path: clone(path) for name in DEVICES if os.path.exists(path := f"/dev/{name}")}
    sources = {at: (clone(it), os.path.isdir(it)) for verb, at, it in steps if verb in ("read", "write")}
    seal("/", RDONLY | NOSUID | NODEV, AT_RECURSIVE)
    mount_devices(devices)
    covers = ["/dev"]
    for verb, target, source in steps:
        if verb in ("read", "write"):
            tree, is_folder = sources[target]
            make_mount_point(target, is_folder)
            attach(tree, target)
            if verb == "read":
                seal(target, RDONLY | NOSUID | NODEV, AT_RECURSIVE)
        elif verb == "link" and not os.path.lexists(target):
            os.symlink(source, target)
        elif verb == "protect" and os.path.lexists(target):
            attach(clone(target, AT_SYMLINK_NOFOLLOW), target)  # a mount point cannot be replaced
            seal(target, RDONLY, AT_RECURSIVE | AT_SYMLINK_NOFOLLOW)
        elif verb == "hide" and os.path.isdir(target):
            mount("tmpfs", target, NOSUID | NODEV, "mode=755")
            covers.append(target)
        elif verb == "hide" and os.path.exists(target):
            attach(clone("/dev/null"), target)
    for target in covers:
        seal(target)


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
