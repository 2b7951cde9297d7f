"""The real folder at one moment, in enough detail to tell later what a person has done to it since."""

import os
import time
from contextlib import suppress

from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.tree import Status, is_folder
from stagedoor.actors.workspace.ignores import Ignores
from stagedoor.runtime.paths import join, parents

_LISTED_NAMES = 3000  # nearest the top; further down, times must do


class Baseline:
    def __init__(self, picture: Picture, since: int | None = None) -> None:
        """With `since`, it is of that earlier time, and knows no more than times."""
        self.since = time.time_ns() if since is None else since
        self._picture = picture
        self._ignores = Ignores(picture.real.top)
        self._inodes: dict[str, dict[str, int]] = {}
        if since is None:
            self._ignores.tracks("")  # reads the index as it is now
            self._list_folders()

    def is_overtaken(self, path: str, real: Status | None) -> bool:
        """Whether the real file may be another than it was."""
        if real and is_folder(real):
            return False
        if real:
            return real.st_ctime_ns > self.since or any(map(self._has_moved, parents(path)))
        parent, _, name = path.rpartition("/")
        if parent in self._inodes:
            return self._inodes[parent].get(name, 0) < 0
        # Deleted since, if its folder changed and there is a sign that it was there.
        folders = (self._picture.real.status(folder) for folder in reversed(["", *parents(path)]))
        nearest = next(filter(None, folders), None)
        was_copied_up = self._picture.own.attribute(path, "user.overlay.origin") is not None
        changed = nearest is None or nearest.st_ctime_ns > self.since
        return changed and (was_copied_up or self._ignores.tracks(path))

    def _has_moved(self, folder: str) -> bool:
        """A move changes no time of the files in a folder, only its own and its parent's."""
        real = self._picture.real
        status = real.status(folder)
        if status is None or status.st_ctime_ns <= self.since:
            return False
        parent, _, name = folder.rpartition("/")
        if parent in self._inodes:
            return self._inodes[parent].get(name) != status.st_ino
        above = real.status(parent)
        return above is None or above.st_mtime_ns > self.since

    def _list_folders(self) -> None:
        """Each folder's inode, and -1 for a file. The listing has them, so this costs no `stat`."""
        waiting, room = [""], _LISTED_NAMES
        for folder in waiting:
            if room < 0:
                return
            with suppress(OSError), os.scandir(os.path.join(self._picture.real.top, folder)) as found:
                names = {it.name: it.inode() if it.is_dir(follow_symlinks=False) else -1 for it in found}
                self._inodes[folder] = names
                room -= len(names) + 20
                waiting += [join(folder, name) for name in names if names[name] >= 0 and name != ".git"]
