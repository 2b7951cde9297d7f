"""A draft as an overlay on the real folder, mounted for as long as any process is in it."""

import os
import stat
import time
from collections.abc import Collection, Sequence

from stagedoor.actors.change import Content
from stagedoor.actors.draft.baseline import Baseline
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.draft.tree import CLOCK_TICK_NANOSECONDS, Status, Tree, is_folder
from stagedoor.protocol.commands.drafts import Entrance
from stagedoor.runtime.sandbox.holder import Holder, Layer
from stagedoor.runtime.sandbox.processes import Launch


class Overlay:
    def __init__(
        self, folder: str, pictures: Sequence[Picture], *, temp: str, hidden: Sequence[str], beside: list[str]
    ) -> None:
        """The first picture is the workspace's. `beside` is the rest of its repository's work tree."""
        self.root = pictures[0].real.top
        self._folder = folder
        self._pictures = pictures
        self._temp = temp
        self._hidden = hidden
        self._beside = beside
        self._holder: Holder | None = None

    def open(self) -> None:
        layers = [Layer(each.real.top, each.own.top, f"{each.own.top}.work") for each in self._pictures]
        for layer in layers:
            os.makedirs(layer.work, exist_ok=True)
            os.chmod(layer.upper, stat.S_IMODE(os.stat(layer.lower).st_mode) | stat.S_IRWXU)
        try:
            self._holder = Holder(f"{self._folder}/mounts", layers)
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
        return self._mounted.launch(
            launch,
            report=report,
            temp=self._temp,
            hidden=self._hidden,
            writable=access.writable,
            readable=[*access.readable, *self._beside],
            network=access.network,
        )

    def entrance(self, visit: str) -> Entrance:
        return Entrance(visit=visit, argv=self._mounted.visit(), cwd=self.root, env={})

    @property
    def _mounted(self) -> Holder:
        assert self._holder, "no process is in the draft"
        return self._holder
