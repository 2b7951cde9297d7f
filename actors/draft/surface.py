"""How processes get to see a draft: by an overlay, or by a copy."""

import os
from collections.abc import Collection, Sequence
from typing import Protocol

from msgspec import Struct

from stagedoor.actors.change import Content
from stagedoor.actors.draft.baseline import Baseline
from stagedoor.actors.draft.settings import Settings
from stagedoor.actors.draft.tree import Status, Tree
from stagedoor.protocol.commands.drafts import Entrance
from stagedoor.runtime.sandbox.credentials import AGENT_SOCKET, credential_paths, npm_settings
from stagedoor.runtime.sandbox.loopback import Loopback
from stagedoor.runtime.sandbox.processes import Launch


class Access(Struct, frozen=True, kw_only=True):
    """What one process may reach, besides the draft."""

    network: bool
    writable: Sequence[str] = ()
    readable: Sequence[str] = ()  # paths that must stay in sight even if they lie in the temp folder
    protected: Sequence[str] = ()  # read-only, although they lie in `writable`
    ports: Sequence[int] = ()  # without `network`: those of its loopback that lead to a gate
    credentials: bool = True  # the person's stores, and their ssh-agent
    logins: Sequence[str] = ()  # the stores that it needs even so


class Outlets(Struct, frozen=True):
    """Where the server meets a process."""

    loopback: Loopback
    store: str  # a folder outside the workspace that the process can write, and that lasts with the draft
    store_inside: str  # as the process knows it


def keep_from_credentials(
    launch: Launch, access: Access, settings: Settings, outlets: Outlets
) -> tuple[Launch, list[str]]:
    """Blocks. The paths to hide from it, and the launch that can do without them."""
    if access.credentials:
        return launch, []
    hidden = credential_paths(settings.credentials, launch.env, [*settings.shown, *access.logins])
    env = {name: value for name, value in launch.env.items() if name != AGENT_SOCKET}
    # With no key to sign with, every commit would fail.
    unsigned = "'commit.gpgsign=false' 'tag.gpgsign=false'"
    env["GIT_CONFIG_PARAMETERS"] = f"{env.get('GIT_CONFIG_PARAMETERS', '')} {unsigned}".lstrip()
    npmrc = os.path.realpath(os.path.expanduser("~/.npmrc"))
    if npmrc in hidden and "npm_config_userconfig" not in map(str.lower, env):
        Tree(outlets.store, ours=True).write(".npmrc", Content(npm_settings(npmrc)))
        env["npm_config_userconfig"] = f"{outlets.store_inside}/.npmrc"
    return Launch(launch.argv, launch.cwd, env), hidden


class Surface(Protocol):
    """Every method blocks. A failure is an `OSError`."""

    root: str  # where processes find the workspace

    def open(self) -> None:
        """Before the first process."""

    def close(self) -> None:
        """After the last one."""

    def leave_memory(self) -> None:
        """Store what makes the next `open` quick."""

    def baseline(self) -> Baseline:
        """Taken just before a process is shown the real folder as it is now."""

    def show(self, paths: Collection[str] | None) -> None:
        """While open: let processes see what has changed in the picture, at these paths or anywhere."""

    def gather(self) -> None:
        """While open: bring what processes have written among the picture's own files."""

    def announce(self, path: str, real: Status | None) -> None:
        """While open: let the file watchers of its processes hear that the real file has changed."""

    def is_overtaken(self, path: str, real: Status | None, baseline: Baseline) -> bool:
        """Whether a process that began at `baseline` may have been shown another real file than this."""

    def launch(self, launch: Launch, access: Access, report: str) -> Launch:
        """If the process cannot be set up, the file `report` will say why."""

    def outlets(self, access: Access) -> Outlets: ...

    def entrance(self, visit: str) -> Entrance: ...
