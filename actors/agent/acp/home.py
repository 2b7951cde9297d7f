"""An agent's own folder while it is confined: it keeps its login and sessions, and changes no setting.

Seatbelt can protect a name that does not exist yet, so on macOS the agent uses its real folder. Linux cannot,
so there it gets a private one, with copies of the settings and of the login. Every method blocks.
"""

import os
import re
import stat
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape

from stagedoor.actors.agent.acp.presets import Home, at_home
from stagedoor.actors.change import Content
from stagedoor.actors.draft.surface import Outlets
from stagedoor.actors.draft.tree import Tree

_FILE_BYTES = 64 << 20
_SETTINGS_FILE = re.compile(r".*\.(json|jsonc|toml|md|env)")
_TOKEN = re.compile(rb"[\w.+/=-]{32,}")


class AgentHome:
    def __init__(self, home: Home, env: Mapping[str, str]) -> None:
        self._home = home
        self._real = real = home.place.path(env)
        self._beside = [] if env.get(home.place.variable) else [at_home(path, env) for path in home.beside]
        self._private: tuple[Tree, str] | None = None
        self._inside = real  # where the agent finds it
        self._logins: dict[str, bytes] = {}  # as both sides last had them
        self.protected: list[str] = []
        if sys.platform == "darwin":
            self.writable, self.protected = [real], [f"{real}/{name}" for name in home.settings]
        else:
            self.writable = [f"{real}/{name}" for name in (*home.login, *home.sessions)]
        for folder in (real, *(f"{real}/{name}" for name in home.sessions)):
            with suppress(OSError):  # the agent will say so if it matters
                os.makedirs(folder, mode=0o700, exist_ok=True)

    def furnish(self, outlets: Outlets) -> dict[str, str]:
        """Before each start. Gives the variable that sends the agent there."""
        if sys.platform == "darwin":
            return {}
        home, tree = self._home, Tree(outlets.store, ours=True)
        top = f".{home.place.variable.lower()}"
        folder = os.path.normpath(f"{top}/{home.place.below}")
        tree.make_folder(folder)
        self._private, self._inside = (tree, folder), f"{outlets.store_inside}/{folder}"
        for name in tree.entries(folder).keys() - home.login:
            if name in home.sessions or self._is_setting(name):
                tree.remove(f"{folder}/{name}")
        for path in (*(f"{self._real}/{name}" for name in Tree(self._real).entries("")), *self._beside):
            name = os.path.basename(path)
            if os.path.isdir(path):
                if name in (*home.settings, *home.sessions):
                    tree.make_link(f"{folder}/{name}", path)
            elif name not in home.login and self._is_setting(name) and (data := _read(path)):
                tree.write(f"{folder}/{name}", Content(data, 0o600))
        self.share_login()
        return {home.place.variable: f"{outlets.store_inside}/{top}"}

    def is_scratch(self, paths: Sequence[str], session: str) -> bool:
        """Its own check takes these for foreign files, since the private folder has links."""
        real = os.path.realpath(self._real)
        globs = [f"{escape(real)}/{each.format(session=escape(session))}" for each in self._home.scratch]
        spelled = (os.path.join(real, path.removeprefix(f"{self._inside}/")) for path in paths)
        return bool(paths) and all(
            os.path.isabs(given) and any(fnmatchcase(os.path.realpath(path), each) for each in globs)
            for given, path in zip(paths, spelled, strict=True)
        )

    def share_login(self) -> None:
        """A renewed login voids the old one, so whichever side renews it, the other must get it."""
        if self._private is None:
            return
        tree, folder = self._private
        for name in self._home.login:
            path, own = os.path.realpath(f"{self._real}/{name}"), f"{folder}/{name}"
            with suppress(OSError):
                real, private, known = _read(path), tree.read(own, _FILE_BYTES), self._logins.get(name)
                if known is None:  # a crash may have come between a renewal and this
                    status = tree.status(own)
                    is_newer = real and status and status.st_ctime_ns > os.stat(path).st_ctime_ns
                    known = real if is_newer else None
                if real != known:
                    tree.write(own, Content(real, 0o600)) if real else tree.remove(own)
                elif real and private != real and _is_whole(private, real):
                    real_folder, real_name = os.path.split(path)
                    Tree(real_folder).write(real_name, Content(private, 0o600))
                    real = private
                self._logins[name] = real

    def _is_setting(self, name: str) -> bool:
        return name in self._home.settings or bool(_SETTINGS_FILE.fullmatch(name))


def settings_text(path: str) -> str:
    return _read(path).decode(errors="replace")


def _is_whole(login: bytes, earlier: bytes) -> bool:
    """One that is half written, or that the agent has cleared, stays its own."""
    return login.rstrip().endswith(b"}") and len(_TOKEN.findall(login)) >= len(_TOKEN.findall(earlier))


def _read(path: str) -> bytes:
    with suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb") as file:
                return file.read(_FILE_BYTES)
    return b""
