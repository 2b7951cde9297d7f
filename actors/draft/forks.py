"""Copying a draft, for a new chat or a backup."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from msgspec import structs

from stagedoor.actors.draft import checkpoints, listing, space
from stagedoor.actors.draft import manifest as stored
from stagedoor.actors.draft.draft import Draft
from stagedoor.actors.draft.overlaps import Overlaps
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.settings import OWN_FILES
from stagedoor.actors.draft.tree import (
    Status,
    Tree,
    guarded,
    is_folder,
    printable,
    remove_folder,
    stamp,
    sure_stamp,
)
from stagedoor.protocol.shapes import DraftInfo

# A job has just removed it, or put something of another kind in its place.
_OVERTAKEN = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)


def fork(
    draft: Draft, *, chat: str, turn: str | None, landed: stored.Landed, overlaps: Overlaps
) -> DraftInfo:
    """Its files, git state, ignored output and checkpoints. Nothing is left of a copy that fails."""
    draft.refresh()
    target = f"{draft.settings.folder}/{chat}"
    os.mkdir(target)
    try:
        draft.save()
        with guarded(space.copy_guard(draft.settings, bool)):
            copy_stored(draft.folder, target)
        if landed:
            stored.store(f"{target}/inherited", [*stored.inherited(draft.folder), *landed])
        with closing(Draft(structs.replace(draft.key, chat=chat), draft.settings)) as copy:
            if turn:
                checkpoints.rewind(copy, turn)
                checkpoints.forget_from(copy, turn)
            overlaps.note(copy.key, set(copy.edits.changes()))
            return listing.info(copy)
    except BaseException:
        remove_folder(target)
        raise


@contextmanager
def standing_still(folder: str) -> Iterator[None]:
    """Each step of a draft holds this, and so does a backup, from another process."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def unless_overtaken(source: Tree, path: str, status: Status) -> Iterator[None]:
    """Around the copying of one entry. A disk that refuses its name gives the same errors as its going."""
    try:
        yield
    except OSError as error:
        if error.errno not in _OVERTAKEN:
            raise
        if sure_stamp(source.status(path)) == stamp(status):
            raise OSError(f"that disk does not take {printable(path)}: {error.strerror}") from error


def copy_stored(source: str, target: str) -> None:
    """All of a draft's folder that is no cache. No step of that draft may run meanwhile."""
    for name in (OWN_FILES, "git"):
        if os.path.isdir(f"{source}/{name}"):
            _copy_picture(Picture(os.devnull, f"{source}/{name}"), f"{target}/{name}")
    original, copy = Tree(source), Tree(target)
    turns = (f"turns/{name}" for name in original.entries("turns"))
    for path in ("contents", "manifest", "changed", "inherited", *turns):
        if status := original.status(path):
            copy.copy(original, path, status)


def _copy_picture(source: Picture, target: str) -> None:
    os.mkdir(target)
    copy, own = Picture(source.real.top, target), Tree(target, ours=True)
    for path, status in source.own.walk(""):
        with unless_overtaken(source.own, path, status):
            if source.is_whiteout(path, status):
                copy.make_whiteout(path)
            elif not is_folder(status):
                own.copy(source.own, path, status)
            else:
                own.make_folder(path)
                os.chmod(f"{target}/{path}", status.st_mode & 0o7777 | 0o700)
                if source.is_opaque(path):
                    copy.set_opaque(path, True)
