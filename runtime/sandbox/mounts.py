"""What an overlay view sees of the machine."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from stagedoor.runtime.paths import lies_in

TEMP_FOLDERS = ("/tmp", "/var/tmp")
RUNTIME_FOLDERS = ("/run", "/var/run")


def plan_view(
    overlays: Mapping[str, str],
    caches: Mapping[str, str],
    stand_ins: Mapping[str, str],
    *,
    temp: str,
    hidden: Sequence[str],
    writable: Sequence[str],
    readable: Sequence[str],
    protected: Sequence[str],
    network: bool,
) -> list[tuple[str, str, str]]:
    """The launcher's steps, outermost first. Each is a verb, a target and a source.

    The three mappings give, for a path, what is shown there. Of two steps for one path the later one counts.
    """
    steps = {path: ("read", copy) for path, copy in stand_ins.items()}
    if not network:
        # A socket in the file system leads out of a network namespace, even on a read-only mount.
        for folder in _existing(RUNTIME_FOLDERS):
            steps[folder] = ("hide", "")
            # NixOS reaches all of its programs through such links.
            with os.scandir(folder) as entries:
                steps |= {it.path: ("link", os.readlink(it)) for it in entries if it.is_symlink()}
        steps |= {path: ("hide", "") for path in _sockets() if not _lies_in_any(path, overlays)}
    steps |= dict.fromkeys(_existing(TEMP_FOLDERS), ("write", temp))
    steps |= {path: ("read", path) for path in _shown_in_temp(readable, next(iter(overlays)), hidden)}
    shared = shared_paths(writable, [*overlays, *hidden])
    steps |= {path: ("write", mount) for path, mount in caches.items() if not _lies_in_any(path, shared)}
    steps |= {path: ("write", path) for path in shared}
    steps |= {path: ("protect", "") for path in protected if _lies_in_any(path, shared)}
    steps |= dict.fromkeys(hidden, ("hide", ""))
    steps |= {lower: ("write", mount) for lower, mount in overlays.items()}
    return [(verb, target, source) for target, (verb, source) in sorted(steps.items())]


def shared_paths(writable: Sequence[str], barred: Sequence[str]) -> list[str]:
    """The real paths of those that exist, and lie in none of `barred`."""
    listed = {os.path.normpath(os.path.expanduser(path)) for path in writable}
    # One that lies in another needs no mount, and a command could have made it a symlink to anywhere.
    outermost = [path for path in listed if not _lies_in_any(path, [*(listed - {path}), *barred])]
    return sorted(path for path in _existing(outermost) if path != "/" and not _lies_in_any(path, barred))


def _lies_in_any(path: str, folders: Iterable[str]) -> bool:
    return any(lies_in(path, folder) for folder in folders)


def _shown_in_temp(readable: Sequence[str], root: str, hidden: Sequence[str]) -> list[str]:
    """The entries of the real temp folders that hold these paths. A view shows them read-only."""
    paths = {form(path) for path in readable for form in (os.path.normpath, os.path.realpath)}
    entries = {
        f"{folder}/{path[len(folder) + 1 :].partition('/')[0]}"
        for folder in _existing(TEMP_FOLDERS)
        for path in paths
        if path != folder and lies_in(path, folder)
    }
    return sorted(
        entry
        for entry in entries
        if os.path.exists(entry) and not os.path.islink(entry) and not _lies_in_any(entry, (root, *hidden))
    )


def mounts_below(root: str) -> list[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        fields = [line.split(b" ")[4] for line in file]
    points = (os.fsdecode(re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), field)) for field in fields)
    return [point for point in points if point != root and lies_in(point, root)]


def _existing(paths: Sequence[str]) -> set[str]:
    return {os.path.realpath(path) for path in paths if os.path.exists(path)}


def _sockets() -> Iterator[str]:
    with open("/proc/net/unix", "rb") as file:
        rows = [line.rstrip(b"\n").split(None, 7) for line in file][1:]
    names = {os.fsdecode(row[7]) for row in rows if row[7:] and not row[7].startswith(b"@")}
    relative = {name for name in names if not name.startswith("/")}
    # A guess, for kernels whose Landlock cannot refuse sockets: its owner is still where it bound it.
    pids = filter(str.isdigit, os.listdir("/proc")) if relative else ()
    for name in (*(names - relative), *(f"/proc/{pid}/cwd/{name}" for pid in pids for name in relative)):
        with suppress(OSError):
            if stat.S_ISSOCK(os.stat(name).st_mode):
                yield os.path.realpath(name)
