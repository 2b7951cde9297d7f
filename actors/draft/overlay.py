"""A view by overlayfs, in namespaces of its own. The launcher does the mounting."""

import marshal
import os
import stat
import subprocess
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from stagedoor.actors.draft.git import Ignores
from stagedoor.actors.draft.interface import NeverRan
from stagedoor.actors.draft.layer import Layer, is_whiteout
from stagedoor.actors.draft.surface import Scan
from stagedoor.actors.draft.tree import CLOCK_TICK_NANOSECONDS, Status, Tree, is_folder, remove_folder
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.runtime import sandbox
from stagedoor.runtime.paths import join, lies_in, parents
from stagedoor.runtime.sandbox.mounts import plan_glimpses, plan_mounts, private_caches
from stagedoor.runtime.sandbox.processes import Launch

LAUNCHER_SECONDS = 20

# Imported, not run as a script, so that its bytecode is cached.
_START = f"import sys; sys.path.append({sandbox.__path__[0]!r}); import launcher; launcher.main()"
_LAUNCHER = (sys.executable, "-I", "-S", "-c", _START)


class Overlay:
    def __init__(
        self,
        folder: str,
        layer: Layer,
        temp: str,
        *,
        hidden: Sequence[str],
        writable: Sequence[str],
        network: bool,
        readable: Sequence[str] = (),
    ) -> None:
        self.root = layer.real.top
        self.written = Tree(f"{folder}/upper", ours=True)
        self._folder = folder
        self._layer = layer
        self._hidden = {os.path.relpath(path, self.root) for path in hidden if lies_in(path, self.root)}
        self._since = time.time_ns()  # the view has shown nothing older than the real folder at this time
        self._covers: set[str] = set()  # the whiteouts and opaque folders of the last scan
        for name in ("", "upper", "work", "mount", "real"):
            os.mkdir(f"{folder}/{name}")
        os.chmod(self.written.top, stat.S_IMODE(os.stat(self.root).st_mode) | stat.S_IRWXU)
        mounts, links = plan_mounts(self.root, f"{folder}/mount", temp, hidden, writable, network=network)
        self._writable = [target for target, source in mounts if source]
        glimpses = [path for path in plan_glimpses(readable, self.root, hidden) if path not in dict(mounts)]
        mounts = sorted([*mounts, *((path, path) for path in glimpses)])
        plan = {"root": self.root, "layer": layer.files.top, "network": network, "read_only": glimpses}
        with open(f"{folder}/plan", "wb") as file:
            marshal.dump({**plan, "mounts": mounts, "links": links}, file)

    def launch(self, launch: Launch) -> Launch:
        self._since = time.time_ns()
        argv = [*_LAUNCHER, "run", self._folder, launch.cwd, *launch.argv]
        caches = private_caches(launch.env, self._writable)
        return Launch(argv, "/", {**launch.env, **caches, "TMPDIR": "/tmp"})

    def probe(self) -> str | None:
        """Use the view up on a trial, and return why it does not work, if so."""
        script = 'mkdir "$0" && rmdir "$0"'
        argv = ["/bin/sh", "-c", script, f".stagedoor-{os.urandom(8).hex()}"]
        trial = self.launch(Launch(argv, self.root, {"PATH": os.environ.get("PATH", os.defpath)}))
        failure = _run(trial)
        return failure and (self._read("failed") or failure)

    def scan(self) -> Scan:
        if reason := self._read("failed"):
            raise NeverRan("no_view", f"The command did not run: its view could not be set up ({reason}).")
        scan, covers = Scan(), set()
        waiting = [("", False)]
        while waiting:
            folder, opaque = waiting.pop()
            entries = self.written.entries(folder)
            if folder and self._has_attribute(folder, "opaque"):
                opaque = True
                covers.add(folder)
            if folder and not entries and not is_folder(self._layer.shown_status(folder)):
                scan.empty_folders.add(folder)
            for name in self._layer.shown(folder).keys() - entries.keys() if opaque else ():
                self._note_gone(scan, join(folder, name))
            for name, status in entries.items():
                path = join(folder, name)
                below = self._layer.shown_status(path)
                if is_folder(status):
                    waiting.append((path, opaque))
                    if below and not is_folder(below):
                        self._note_gone(scan, path)
                    continue
                if is_whiteout(status) or is_folder(below):
                    self._note_gone(scan, path)
                    covers.add(path)
                if not is_whiteout(status):
                    scan.files[path] = status
        self._covers = covers
        return scan

    def is_contested(self, path: str, real: Status | None, ignores: Ignores) -> bool:
        if real:
            return not is_folder(real) and real.st_ctime_ns > self._since
        # Deleted meanwhile, if its folder changed and there is a sign that it was there.
        folders = (self._layer.real.status(folder) for folder in reversed(parents(path)))
        nearest = next(filter(None, folders), None) or os.stat(self.root)
        return nearest.st_ctime_ns > self._since and (
            self._has_attribute(path, "origin") or ignores.tracks(path)
        )

    @contextmanager
    def refreshing(self, own: Collection[str]) -> Iterator[tuple[Tree, set[str]] | None]:
        now = time.time_ns()
        time.sleep(CLOCK_TICK_NANOSECONDS / 2e9)  # so that every edit after the remount is stamped later
        launcher = self._launcher()
        if launcher and (failure := _run(Launch([*_LAUNCHER, "remount", launcher, self.root], "/", {}))):
            if self._launcher():
                raise Refusal("no_view", f"The view could not be refreshed ({failure}).")
            launcher = None
        if launcher is None:
            yield None
            return
        self._since = now
        top = f"/proc/{launcher}/root"
        # A remount spares the files that are open.
        doubtful = {path for path in self._open_files(top) if not self._layer.files.status(path)}
        yield Tree(top + self.root), {path for path in doubtful if not self.written.status(path)}

    def release(self) -> None:
        remove_folder(self._folder)

    def _note_gone(self, scan: Scan, top: str) -> None:
        status = self._layer.shown_status(top)
        waiting = [(top, status)] if status else []
        while waiting:
            path, status = waiting.pop()
            if path in self._hidden:
                continue
            if is_folder(status):
                scan.removed_folders.add(path)
                waiting += [(join(path, name), found) for name, (_, found) in self._layer.shown(path).items()]
            elif self._covers.isdisjoint([*parents(path), path]):
                scan.files[path] = None
            else:
                scan.unseen.add(path)

    def _has_attribute(self, path: str, name: str) -> bool:
        parent, _, last = path.rpartition("/")
        with suppress(OSError), self.written.folder(parent) as folder:
            value = os.getxattr(
                f"/proc/self/fd/{folder}/{last}", f"user.overlay.{name}", follow_symlinks=False
            )
            return name != "opaque" or value == b"y"
        return False

    def _launcher(self) -> str | None:
        """Its process id, while it runs."""
        if pid := self._read("started"):
            with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
                if os.fsencode(self._folder) in file.read().split(b"\0"):
                    return pid
        return None

    def _open_files(self, top: str) -> Iterator[str]:
        for descriptors in (f"{top}/proc/{pid}/fd" for pid in _names(f"{top}/proc") if pid.isdigit()):
            for number in _names(descriptors):
                with suppress(OSError):
                    path = os.readlink(f"{descriptors}/{number}")
                    if path.startswith(f"{self.root}/"):
                        yield path.removeprefix(f"{self.root}/")

    def _read(self, name: str) -> str:
        with suppress(FileNotFoundError), open(f"{self._folder}/{name}", errors="replace") as file:
            return file.read()
        return ""


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _run(launch: Launch) -> str | None:
    """Run the launcher to its end, and return what went wrong."""
    try:
        done = subprocess.run(
            launch.argv,
            input=b"",
            capture_output=True,
            cwd=launch.cwd,
            env=launch.env,
            timeout=LAUNCHER_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return (last_line or f"exit code {done.returncode}") if done.returncode else None
