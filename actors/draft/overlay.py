"""A draft as an overlay on the real folder, mounted for as long as any process is in it."""

import os
import stat
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from stagedoor.actors.change import Content
from stagedoor.actors.draft.baseline import Baseline
from stagedoor.actors.draft.git import Location
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.settings import Settings
from stagedoor.actors.draft.surface import Access, Outlets, keep_from_credentials
from stagedoor.actors.draft.tree import CLOCK_TICK_NANOSECONDS, Status, Tree, is_folder, remove_folder
from stagedoor.protocol.commands.drafts import Entrance
from stagedoor.runtime.sandbox.credentials import AGENT_SOCKET
from stagedoor.runtime.sandbox.holder import Holder, Layer, cache_layers
from stagedoor.runtime.sandbox.loopback import HeldLoopback, Loopback
from stagedoor.runtime.sandbox.mounts import TEMP_FOLDERS
from stagedoor.runtime.sandbox.processes import Launch


class Overlay:
    def __init__(
        self, chat: str, pictures: Sequence[Picture], location: Location | None, settings: Settings
    ) -> None:
        """The first picture is the workspace's."""
        self.root = pictures[0].real.top
        self._folder = f"{settings.folder}/{chat}"
        self._pictures = pictures
        self._temp = f"{self._folder}/temp"
        self._settings = settings
        self._beside = [location.top] if location and location.top != self.root else []
        self._holder: Holder | None = None
        self._layers: list[Layer] = []

    def open(self) -> None:
        layers = [Layer(each.real.top, each.own.top, f"{each.own.top}.work") for each in self._pictures]
        for layer in layers:
            os.makedirs(layer.work, exist_ok=True)
            os.chmod(layer.upper, stat.S_IMODE(os.stat(layer.lower).st_mode) | stat.S_IRWXU)
        os.makedirs(self._temp, exist_ok=True)
        caches = cache_layers(os.environ, f"{self._folder}/caches")
        self._layers = [*layers, *caches]
        try:
            self._holder = Holder(f"{self._folder}/mounts", layers, caches)
        except OSError as error:
            advice = 'The user can set kind = "copy" under [view]'
            raise OSError(f"no overlay can be put on {self.root}: {error}. {advice}") from error
        for picture in self._pictures:
            picture.mount = Tree(self._holder.top(picture.real.top))

    def close(self) -> None:
        holder, self._holder = self._holder, None
        for picture in self._pictures:
            picture.mount = None
        if holder:
            holder.stop()
        while self._layers:  # the kernel's scratch has no permissions, and would stop its owner's `rm -r`
            with suppress(OSError):
                remove_folder(f"{self._layers.pop().work}/work")

    def leave_memory(self) -> None:
        pass

    def baseline(self) -> Baseline:
        baseline = Baseline(self._pictures[0])
        if self._holder:  # else the holder's start takes as long
            # File times lag behind the clock. Every edit after the next `show` must be stamped later.
            time.sleep(max(0, baseline.since + CLOCK_TICK_NANOSECONDS / 2 - time.time_ns()) / 1e9)
        return baseline

    def show(self, paths: Collection[str] | None) -> None:
        self._pictures[0].edited.clear()
        if paths is None or paths:
            self._mounted.remount()

    def gather(self) -> None:
        pass

    def announce(self, path: str, real: Status | None) -> None:
        """Only a write through the mount is heard, and only that reaches a name that is in use."""
        picture = self._pictures[0]
        assert picture.mount
        if real:
            picture.reset(path)
        elif is_folder(picture.status(os.path.dirname(path))):
            if not picture.mount.status(path):
                picture.mount.write(path, Content(b""))
            picture.mount.remove(path)

    def is_overtaken(self, path: str, real: Status | None, baseline: Baseline) -> bool:
        return baseline.is_overtaken(path, real)

    def launch(self, launch: Launch, access: Access, report: str) -> Launch:
        launch, credentials = keep_from_credentials(launch, access, self._settings, self.outlets(access))
        agent = [launch.env[AGENT_SOCKET]] if access.network and launch.env.get(AGENT_SOCKET) else []
        return self._mounted.launch(
            launch,
            report=report,
            temp=self._temp,
            hidden=[*self._settings.hidden, *credentials],
            writable=access.writable,
            readable=[*access.readable, *self._beside, *agent],
            network=access.network,
            protected=access.protected,
        )

    def outlets(self, access: Access) -> Outlets:
        loopback = Loopback() if access.network else HeldLoopback(self._mounted)
        # Codex keeps no helper program under its $TMPDIR, so the folder goes by its other name.
        return Outlets(loopback, self._temp, next(filter(os.path.isdir, reversed(TEMP_FOLDERS))))

    def entrance(self, visit: str) -> Entrance:
        return Entrance(visit=visit, argv=self._mounted.visit(), cwd=self.root, env={})

    @property
    def _mounted(self) -> Holder:
        assert self._holder, "no process is in the draft"
        return self._holder
