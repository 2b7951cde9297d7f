"""A draft as a copy of its picture, in which Landlock or Seatbelt keeps its processes."""

import os
import re
from collections.abc import Collection, Sequence

from msgspec import structs

from stagedoor.actors.draft.baseline import Baseline
from stagedoor.actors.draft.beside import Beside
from stagedoor.actors.draft.git import Location
from stagedoor.actors.draft.mirror import Mirror
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.relocation import CopyTree
from stagedoor.actors.draft.settings import Settings
from stagedoor.actors.draft.surface import Access, Outlets, keep_from_credentials
from stagedoor.actors.draft.tree import Status, Tree, remove_folder
from stagedoor.protocol.commands.drafts import Entrance
from stagedoor.runtime.paths import lies_in
from stagedoor.runtime.sandbox.caches import cache_environment, seed_caches
from stagedoor.runtime.sandbox.confinement import ClosedNetwork, Confinement, confine
from stagedoor.runtime.sandbox.loopback import Loopback
from stagedoor.runtime.sandbox.mounts import shared_paths
from stagedoor.runtime.sandbox.processes import Launch


class Copy:
    def __init__(
        self, chat: str, pictures: Sequence[Picture], location: Location | None, settings: Settings
    ) -> None:
        """The first picture is the workspace's."""
        self._settings = settings
        self._picture = pictures[0]
        self._folder = folder = f"{settings.folder}/{chat}"
        self._place = f"{settings.copies}/{chat}"
        self._temp, self._store = f"{self._place}/t", f"{self._place}/s"
        self._listeners = f"{folder}/listeners"
        real = pictures[0].real.top
        top = location.top if location else real
        places = _lay_out([top, *(each.real.top for each in pictures)], f"{self._place}/w")
        self.root, self._top = places[real], places[top]
        self._copies = {each.real.top: places[each.real.top] for each in pictures}
        self._tree = CopyTree(self.root, self._copies)
        self._mirrors = [
            Mirror(each, CopyTree(places[each.real.top], self._copies), f"{folder}/copy-{number}.index")
            for number, each in enumerate(pictures)
        ]
        self._beside = None
        if location and top != real:
            around, workspace = CopyTree(self._top, self._copies), os.path.relpath(real, top)
            self._beside = Beside(Tree(top), around, workspace=workspace, index=f"{location.own}/index")

    def open(self) -> None:
        remove_folder(self._listeners)
        os.makedirs(self._listeners)
        os.makedirs(self._store, mode=0o700, exist_ok=True)
        if not os.path.isdir(self._temp):
            os.makedirs(self._temp, mode=0o700)
            seed_caches(os.environ, f"{self._temp}/.cache")
        for mirror in self._mirrors:
            mirror.open()
        if self._beside:
            self._beside.show()

    def close(self) -> None:
        for mirror in self._mirrors:
            mirror.close()

    def leave_memory(self) -> None:
        for mirror in self._mirrors:
            mirror.leave_memory()

    def baseline(self) -> Baseline:
        return self._mirrors[0].baseline()

    def show(self, paths: Collection[str] | None) -> None:
        self._mirrors[0].show(paths)
        for mirror in self._mirrors[1:]:
            mirror.show(None if paths is None else ())
        if self._beside and paths is None:
            self._beside.show()

    def gather(self) -> None:
        for mirror in self._mirrors:
            mirror.gather()

    def announce(self, path: str, real: Status | None) -> None:
        self._picture.edited.add(path)

    def is_overtaken(self, path: str, real: Status | None, baseline: Baseline) -> bool:
        return self._mirrors[0].is_overtaken(path, real, baseline)

    def launch(self, launch: Launch, access: Access, report: str) -> Launch:
        settings, cwd = self._settings, self._tree.moved(launch.cwd)
        env = {**launch.env, **self._environment(cwd), "TMPDIR": self._temp}
        launch = Launch(launch.argv, cwd, env)
        if not settings.confines:
            return launch
        launch, credentials = keep_from_credentials(launch, access, settings, self.outlets(access))
        shared = shared_paths(access.writable, [*self._copies, *settings.hidden])
        caches = cache_environment(launch.env, self.root, shared, f"{self._temp}/.cache")
        confinement = Confinement(
            writable=[*self._copies.values(), self._temp, self._store, *shared],
            hidden=[*settings.hidden, *credentials],
            readable=[self._place],
            protected=[*self._copies, *access.protected],
            network=None if access.network else ClosedNetwork(self._listeners, access.ports),
        )
        # Java takes /tmp, which is read-only here, whatever $TMPDIR says.
        java = f"{env.get('JAVA_TOOL_OPTIONS', '')} '-Djava.io.tmpdir={self._temp}'".lstrip()
        return confine(
            structs.replace(launch, env={**launch.env, **caches, "JAVA_TOOL_OPTIONS": java}), confinement
        )

    def outlets(self, access: Access) -> Outlets:
        return Outlets(Loopback(self._listeners), self._store, self._store)

    def entrance(self, visit: str) -> Entrance:
        return Entrance(visit=visit, argv=[], cwd=self.root, env=self._environment(self.root))

    def _environment(self, cwd: str) -> dict[str, str]:
        # Git must not find a repository above the copy, which would be a real one.
        return {"PWD": cwd, "GIT_CEILING_DIRECTORIES": os.path.dirname(self._top)}


def _lay_out(folders: list[str], place: str) -> dict[str, str]:
    """Each keeps its name, after which tools name a project, and its way to the others, which git stores."""
    top, workspace, *repository = folders
    base = os.path.commonpath([os.path.dirname(folder) for folder in folders])
    names = {folder: re.sub(r"\s", "-", folder[len(base) :].lstrip("/")) or "root" for folder in folders}
    places = {folder: f"{place}/{name}" for folder, name in names.items()}
    if top != workspace:  # git knows it by this path, spaces or not
        places[workspace] = f"{places[top]}/{os.path.relpath(workspace, top)}"
    if repository and lies_in(top, repository[0]):  # a work tree inside a bare repository
        places[repository[0]] = f"{place}/.repository"
    return places
