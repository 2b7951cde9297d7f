"""Showing that a confinement holds, by trying what it forbids. Nothing is claimed that was not shown."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from stagedoor.runtime.sandbox.processes import Launch
from stagedoor.runtime.sandbox.programs import program, program_environment

PROBE_SECONDS = 20
TRIAL_NEEDS = (sys.executable, sys.base_prefix, __file__)  # which must be in its sight


def probe(
    wrap: Callable[[Launch], Launch], *, inside: str, outside: Sequence[str], hidden: Sequence[str]
) -> str | None:
    """Blocks. What `wrap` fails to forbid or to allow, in words, or None if all holds.

    It must let a process write in `inside`. It must keep it from writing in `outside` and `hidden`, reading
    in `hidden`, signalling this process, and reaching a port. Nothing is laid out in `outside`.
    """
    name = f".stagedoor-probe-{os.urandom(4).hex()}"
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        receiver = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        receiver.bind(("127.0.0.1", 0))
        own = f"{inside}/{name}"
        needed = {f"write={own}": "write in its own folder", f"chmod={own}": "set a mode in its own folder"}
        forbidden = {
            f"signal={os.getpid()}": "signal the server",
            f"connect={listener.getsockname()[1]}": "connect to a port of this machine",
        }
        baits = {}
        for path in filter(os.path.isdir, hidden):
            baits[path] = stack.enter_context(tempfile.NamedTemporaryFile(prefix=name, dir=path, buffering=0))
            baits[path].write(b"bait")
        forbidden |= {f"read={baits[at].name if at in baits else at}": f"read {at}" for at in hidden}
        # These are judged by what reaches the real files and port, since in an overlay they may well succeed.
        written = {f"{folder}/{name}": folder for folder in (*outside, *baits)}
        attempts = [*needed, *forbidden, *(f"write={path}" for path in written)]
        attempts += [f"send={receiver.getsockname()[1]}"]
        attempts += [f"chmod={bait.name}" for bait in baits.values()]
        try:
            results = dict(zip(attempts, _run(wrap, attempts), strict=True))
            faults = [f"could write in {folder}" for path, folder in written.items() if os.path.exists(path)]
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        finally:
            for path in (own, *written):
                with suppress(OSError):
                    os.unlink(path)
        with suppress(BlockingIOError):
            faults += ["could send a datagram"] * len(receiver.recv(1, socket.MSG_DONTWAIT))
        faults += [f"could set a mode in {at}" for at, bait in baits.items() if _is_marked(bait.name)]
    faults += [f"could {what}" for attempt, what in forbidden.items() if results[attempt] == "done"]
    faults += [f"could not {what} ({results[key]})" for key, what in needed.items() if results[key] != "done"]
    return f"a trial command {', '.join(faults)}" if faults else None


def _is_marked(path: str) -> bool:
    """By the trial's `chmod`."""
    return bool(os.stat(path).st_mode & 0o100)


def _run(wrap: Callable[[Launch], Launch], attempts: list[str]) -> list[str]:
    launch = wrap(Launch(program("trial", *attempts), "/", program_environment()))
    done = subprocess.run(
        launch.argv, input=b"", capture_output=True, cwd=launch.cwd, env=launch.env, timeout=PROBE_SECONDS
    )
    lines = done.stdout.decode(errors="replace").splitlines()
    if done.returncode or len(lines) != len(attempts):
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(last_line.removeprefix("stagedoor: ") or f"a trial ended with code {done.returncode}")
    return lines
