"""Showing that a confinement holds, by trying what it forbids. Nothing is claimed that was not shown."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from stagedoor.runtime.sandbox.processes import Launch
from stagedoor.runtime.sandbox.programs import program

PROBE_SECONDS = 20


def probe(
    wrap: Callable[[Launch], Launch],
    *,
    inside: str,
    outside: str,
    hidden: Sequence[str],
    open_port: int | None = None,
) -> str | None:
    """Blocks. What `wrap` fails to forbid or to allow, in words, or None if all holds.

    It must let a process write in `inside` and reach `open_port`. It must keep it from writing in `outside`,
    reading in `hidden`, signalling this process, and reaching any other port.
    """
    with ExitStack() as stack:

        def bait(folder: str) -> str:
            file = stack.enter_context(tempfile.NamedTemporaryFile(prefix=".stagedoor-probe-", dir=folder))
            return file.name

        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        own, foreign = f"{inside}/.stagedoor-probe", bait(outside)
        needed = {f"write={own}": "write in its own folder", f"chmod={own}": "set a mode in its own folder"}
        if open_port:
            needed[f"connect={open_port}"] = "reach the network gate"
        forbidden = {
            f"write={foreign}": "write outside its folder",
            f"chmod={foreign}": "set a mode outside its folder",
            f"signal={os.getpid()}": "signal the server",
            f"connect={listener.getsockname()[1]}": "connect to a port of this machine",
        }
        for folder in hidden:
            with suppress(OSError):  # no bait can be laid in what is missing or read-only
                forbidden[f"read={bait(folder)}"] = f"read in {folder}"
        attempts = [*needed, *forbidden]
        try:
            results = dict(zip(attempts, _run(wrap, attempts), strict=True))
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        finally:
            with suppress(OSError):
                os.unlink(own)
    faults = [f"could {what}" for attempt, what in forbidden.items() if results[attempt] == "done"]
    faults += [f"could not {what} ({results[key]})" for key, what in needed.items() if results[key] != "done"]
    return f"a trial command {', '.join(faults)}" if faults else None


def _run(wrap: Callable[[Launch], Launch], attempts: list[str]) -> list[str]:
    env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    launch = wrap(Launch(program("trial", *attempts), "/", env))
    done = subprocess.run(
        launch.argv, input=b"", capture_output=True, cwd=launch.cwd, env=launch.env, timeout=PROBE_SECONDS
    )
    lines = done.stdout.decode(errors="replace").splitlines()
    if done.returncode or len(lines) != len(attempts):
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(last_line.removeprefix("stagedoor: ") or f"a trial ended with code {done.returncode}")
    return lines
