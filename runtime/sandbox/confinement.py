"""Confining a process without namespaces: by Landlock and seccomp on Linux, by Seatbelt on macOS."""

import os
import sys
from collections.abc import Sequence

from msgspec import Struct

from stagedoor.runtime.sandbox.processes import Launch
from stagedoor.runtime.sandbox.programs import program
from stagedoor.runtime.sandbox.seatbelt import seatbelt_command


class ClosedNetwork(Struct, frozen=True):
    """No network, but for some ports of the machine's loopback, such as a gate's."""

    # A folder that no command can write. Processes that name the same one reach each other's servers.
    listeners: str
    ports: Sequence[int] = ()


class Confinement(Struct, frozen=True, kw_only=True):
    """All that is not named can be read. Of two paths that lie in each other, the inner one decides."""

    writable: Sequence[str]
    hidden: Sequence[str] = ()
    readable: Sequence[str] = ()  # in spite of `hidden`
    protected: Sequence[str] = ()  # read-only in spite of `writable`
    network: ClosedNetwork | None = None  # None leaves it open
    landlock_version: int | None = None  # use no more of Landlock than an older kernel has


def confine(launch: Launch, confinement: Confinement) -> Launch:
    """Blocks. Where the machine cannot confine it, the launch fails, and runs nothing."""
    writable, hidden, readable, protected = (
        sorted({os.path.realpath(path) for path in paths})
        for paths in (confinement.writable, confinement.hidden, confinement.readable, confinement.protected)
    )
    network = confinement.network
    if sys.platform == "darwin":
        wrapper = seatbelt_command(writable, hidden, readable, network.ports if network else None, protected)
    else:
        options: dict[str, Sequence[object]] = {"write": writable, "hide": hidden, "read": readable}
        options["protect"] = protected
        if network:
            options |= {"listeners": [network.listeners], "port": network.ports}
        if confinement.landlock_version:
            options["version"] = [confinement.landlock_version]
        wrapper = program("guard", *(f"{name}={each}" for name, values in options.items() for each in values))
    return Launch([*wrapper, "--", *launch.argv], launch.cwd, launch.env)
