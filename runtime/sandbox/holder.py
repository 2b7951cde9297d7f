"""Overlays that stay mounted while processes come and go. Linux 5.13 or later. Every method blocks."""

import errno
import hashlib
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from stagedoor.runtime.paths import lies_in
from stagedoor.runtime.sandbox.apparmor import with_user_namespaces
from stagedoor.runtime.sandbox.caches import cache_environment, cache_folders
from stagedoor.runtime.sandbox.holding import GRACE_SECONDS, KILL_SECONDS, end_members
from stagedoor.runtime.sandbox.mounts import mounts_below, plan_view
from stagedoor.runtime.sandbox.processes import Launch
from stagedoor.runtime.sandbox.programs import program, program_environment
from stagedoor.runtime.sandbox.ssh_config import copy_included

ANSWER_SECONDS = 20


class Layer(Struct, frozen=True):
    """An overlay, shown at `lower`'s own path. All three are real paths of folders that exist.

    `fsync` does nothing through it: what must outlive a power cut is synced by its path in `upper`.
    """

    lower: str
    upper: str
    work: str


def cache_layers(env: Mapping[str, str], folder: str) -> list[Layer]:
    """A layer over each of the person's caches, kept in `folder`."""
    layers = []
    for lower in cache_folders(env):
        place = f"{folder}/{hashlib.sha256(os.fsencode(lower)).hexdigest()[:12]}"
        layers.append(Layer(lower, f"{place}/upper", f"{place}/work"))
        for path in (layers[-1].upper, layers[-1].work):
            os.makedirs(path, exist_ok=True)
    return layers


class Holder:
    """A process that keeps `layers` mounted until `stop`, or until this process dies. Raises `OSError`.

    The first layer is the workspace. `folder` is for scratch, and no command may be able to write there.
    `caches` are layers that it can do without.
    """

    def __init__(self, folder: str, layers: Sequence[Layer], caches: Sequence[Layer] = ()) -> None:
        assert layers
        caches = [it for it in caches if not any(lies_in(it.lower, layer.lower) for layer in layers)]
        mounts = {it.lower: f"{folder}/mount-{number}" for number, it in enumerate([*layers, *caches])}
        self._mounts = {it.lower: mounts[it.lower] for it in layers}
        self._turn = threading.Lock()
        self._namespace: int | None = None
        for mount in mounts.values():
            os.makedirs(mount, exist_ok=True)
        words = [
            path for it in (*layers, *caches) for path in (it.lower, it.upper, it.work, mounts[it.lower])
        ]
        self._stand_ins = copy_included(folder) if os.geteuid() else {}
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(ANSWER_SECONDS)
        with theirs:
            try:
                self._process = subprocess.Popen(
                    with_user_namespaces(program("holding", str(len(layers)), *words)),
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=theirs.fileno(),
                    cwd="/",
                    env=program_environment(),
                    start_new_session=True,
                )
            except OSError:
                self._channel.close()
                raise
        self.pid = self._process.pid  # not reaped before `stop`, so it names no other process
        try:
            self._await_answer()
            self._namespace = os.open(f"/proc/{self.pid}/ns/user", os.O_RDONLY)
        except OSError as error:
            self.stop()
            if inner := [point for layer in layers for point in mounts_below(layer.lower)]:
                raise OSError(f"{error} (another file system is mounted at {inner[0]})") from error
            raise
        self._caches = {
            it.lower: mounts[it.lower]
            for it in caches
            if os.stat(f"/proc/{self.pid}/root{mounts[it.lower]}").st_dev != os.stat(folder).st_dev
        }

    def top(self, lower: str) -> str:
        """Where this process finds an overlay. What it writes there is heard by the watchers inside."""
        return f"/proc/{self.pid}/root{self._mounts[lower]}"

    def remount(self) -> None:
        """Make the overlays forget the names that they have looked up, but for those in use."""
        with self._turn:
            self._channel.sendall(b"\0")
            self._await_answer()

    def make_socket(self, family: int) -> socket.socket:
        """A TCP socket on the loopback that its commands have without `network`."""
        with self._turn:
            self._channel.sendall(bytes([family]))
            if not (passed := self._await_answer()):
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        os.set_inheritable(passed[0], False)
        return socket.socket(fileno=passed[0])

    def launch(
        self,
        launch: Launch,
        *,
        report: str,
        temp: str,
        hidden: Sequence[str],
        writable: Sequence[str],
        readable: Sequence[str],
        network: bool,
        protected: Sequence[str] = (),
    ) -> Launch:
        """How to run it in the overlays, with the rest of the machine read-only and `temp` as its /tmp.

        Without `network` it has the holder's loopback. If it cannot be set up, the file `report` says why.
        What is `protected` stays as it is although it lies in `writable`, if it exists.
        """
        steps = plan_view(
            self._mounts,
            self._caches,
            self._stand_ins,
            temp=temp,
            hidden=hidden,
            writable=writable,
            readable=readable,
            protected=protected,
            network=network,
        )
        words = [word for step in steps for word in step]
        place = (str(self.pid), report, "open" if network else "closed", launch.cwd)
        usable = [target for verb, target, source in steps if verb == "write" and source != temp]
        caches = cache_environment(launch.env, next(iter(self._mounts)), usable, "/tmp/.cache")
        env = {**launch.env, **caches, "TMPDIR": "/tmp", "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
        return Launch(program("entrance", "enter", *place, *words, "--", *launch.argv), "/", env)

    def visit(self) -> list[str]:
        """What to put before a person's own command, for it to see the overlays and be otherwise free."""
        words = [path for pair in sorted((self._mounts | self._stand_ins).items()) for path in pair]
        return program("entrance", "visit", str(self.pid), *words, "--")

    def stop(self) -> None:
        """End what still runs in the overlays. They are then gone, unless a file under `top` is open."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)
            self._channel.settimeout(GRACE_SECONDS + KILL_SECONDS + 1)
            while self._channel.recv(4096):
                pass
        self._channel.close()
        self._process.kill()
        self._process.wait()
        if (namespace := self._namespace) is not None:
            self._namespace = None
            end_members(os.fstat(namespace))  # in case the holder was killed
            os.close(namespace)

    def _await_answer(self) -> list[int]:
        """Gives the descriptors that came with it."""
        said, passed = b"", list[int]()
        while not said.endswith(b"\n"):
            try:
                chunk, passed, _, _ = socket.recv_fds(self._channel, 4096, 1)
            except TimeoutError:
                os.kill(self.pid, signal.SIGKILL)  # or the next caller would get this answer
                raise
            if not chunk:
                raise OSError(errno.ESRCH, "the process that holds the overlay has ended")
            said += chunk
        if said.strip():
            raise OSError(said.decode(errors="replace").strip().rpartition("\n")[2])
        return passed
