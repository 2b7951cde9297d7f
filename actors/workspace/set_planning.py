"""Planning a set: each change by the rule of a single one, on the disk as those before it leave it."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import cast

from msgspec import structs

from stagedoor.actors.change import Change, ChangeSet, Content, Seen, Transfer, seen
from stagedoor.actors.workspace import refusals
from stagedoor.actors.workspace.changes import Plan, Refusal, SetPlan, Wish
from stagedoor.actors.workspace.disk import Disk, Entry
from stagedoor.actors.workspace.leftovers import holds_only_leftovers
from stagedoor.actors.workspace.paths import Paths, fold
from stagedoor.runtime.paths import parents


class _PlannedDisk:
    """Another disk, but for some absolute paths."""

    def __init__(self, disk: Disk, planned: Mapping[str, Content | None], folders: Sequence[str]) -> None:
        self._folders = folders
        self._disk = disk
        self._planned = planned

    def names(self, folder: str) -> list[str]:
        return self._disk.names(folder)

    def stat(self, path: str) -> Entry | None:
        if path in self._folders:
            return Entry("folder", 0o755, 0, 0)
        if path not in self._planned:
            return self._disk.stat(path)
        if (content := self._planned[path]) is None:
            return None
        real = self._disk.stat(path) if self._planned.keys().isdisjoint(self._folders) else None
        mode = content.mode or (real.mode if real and real.kind == "file" else 0o644)
        return Entry("link" if content.link else "file", mode, len(content.data), 0)

    def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        content = self._planned.get(path)
        return content.data[offset:][:max_bytes] if content else self._disk.read(path, max_bytes, offset)

    def read_link(self, path: str) -> bytes:
        content = self._planned.get(path)
        return content.data if content else self._disk.read_link(path)

    def writable(self, path: str) -> bool:
        return path in self._planned or self._disk.writable(path)


def seen_at(paths: Paths, path: str) -> Seen:
    try:
        place = paths.revisit(path)
    except Refusal as refusal:
        if refusal.code != "conflict":
            raise
        return None  # a parent is no folder
    return seen(os.lstat(place.absolute)) if place.entry else None


class SetPlanner:
    """For one plan. `plan_on` plans a single wish on the disk that it is given."""

    def __init__(self, paths: Paths, disk: Disk, plan_on: Callable[[Disk, Wish], Plan]) -> None:
        self._paths = paths
        self._disk = disk
        self._plan_on = plan_on
        self._planned: dict[str, Content | None] = {}  # by absolute path
        self._deleted: dict[str, str] = {}  # the same paths, by their folded spelling
        self._net: dict[str, Change] = {}
        self._plan = SetPlan(ChangeSet([], []), [], {})

    def plan(self, wishes: Sequence[Wish], transfers: Sequence[Transfer]) -> SetPlan:
        deletes = list(takewhile(lambda wish: wish.change.after is None, wishes))
        for wish in deletes:
            self._attempt(wish.change.path, self._add_wish, wish)
        for transfer in sorted(transfers, key=lambda each: each.source is not None):
            self._attempt(transfer.path, self._add_transfer, transfer)
        for wish in wishes[len(deletes) :]:
            self._attempt(wish.change.path, self._add_wish, wish)
        # The file that a folder went with may itself have come and gone within the set.
        emptied = {folder for net in self._net.values() if net.after is None for folder in net.folders}
        for net in self._net.values():
            if net.after is None:
                net = structs.replace(
                    net, folders=tuple(each for each in parents(net.path) if each in emptied)
                )
            if net.before != net.after:
                self._plan.set.changes.append(net)
        return self._plan

    def _attempt(self, path: str, add: Callable[..., None], part: Wish | Transfer) -> None:
        try:
            add(part)
        except OSError as error:
            self._plan.obstacles.setdefault(path, refusals.from_os_error(error, path))
        except Refusal as refusal:
            self._plan.obstacles.setdefault(path, refusal.with_traceback(None))

    def _add_wish(self, wish: Wish) -> None:
        path = wish.change.path
        absolute = self._paths.admit(path)
        if wish.change.before is None and absolute not in self._planned and self._gives_way(path):
            self._planned[absolute] = None
        plan = self._plan_on(self._disk_for(absolute), wish)
        self._plan.plans.append(plan)
        change, after = plan.change, plan.change.after
        if earlier := self._net.get(path):
            if after and after.mode is None and not after.link and earlier.after:
                after = Content(after.data, earlier.after.mode)
            folders = tuple(sorted({*earlier.folders, *change.folders}, key=len))
            change = Change(path, earlier.before, after, folders)
        self._net[path], self._planned[absolute] = change, after
        if after is None:
            self._deleted[fold(absolute)] = absolute

    def _add_transfer(self, transfer: Transfer) -> None:
        path = transfer.path
        absolute = self._paths.admit(path)
        if seen_at(self._paths, path) != transfer.seen:
            raise refusals.conflict(path, "it has changed since, and is too large to be merged")
        if transfer.source is not None:
            if not os.path.lexists(transfer.source):
                raise Refusal("not_kept", f"That version of {refusals.shown(path)} is no longer kept.")
            missing = self._paths.over(self._disk_for(absolute)).revisit(path).missing
            transfer = structs.replace(
                transfer, folders=tuple(sorted({*transfer.folders, *missing}, key=len))
            )
        if transfer.source is not None or transfer.seen is not None:
            self._plan.set.transfers.append(transfer)
        self._planned[absolute] = None

    def _gives_way(self, path: str) -> bool:
        """Whether what stands at the path of a new file will be gone by its turn."""
        place = self._paths.over(self._disk_for(self._paths.absolute(path))).revisit(path)
        if place.entry is None:
            return False
        if place.entry.kind == "folder":
            return holds_only_leftovers(self._disk, place.absolute, self._planned)
        twin = self._deleted.get(fold(place.absolute))  # on a disk that ignores letter case
        resolve = partial(self._paths.resolve, follow=False)
        return twin is not None and resolve(twin).absolute == resolve(place.absolute).absolute

    def _disk_for(self, absolute: str) -> Disk:
        """With no more than concerns this path, since it may be sent to a worker."""
        planned = {
            each: self._planned[each] for each in (*parents(absolute), absolute) if each in self._planned
        }
        folders = parents(absolute) if planned.get(absolute) else []
        return cast(Disk, _PlannedDisk(self._disk, planned, folders)) if planned else self._disk
