"""Copying a draft for a new chat."""

import os
import shutil
from contextlib import closing, suppress

from msgspec import structs

from stagedoor.actors.draft import checkpoints, listing
from stagedoor.actors.draft import manifest as stored
from stagedoor.actors.draft.draft import OWN_FILES, Draft
from stagedoor.actors.draft.overlaps import Overlaps
from stagedoor.actors.draft.picture import Picture
from stagedoor.actors.draft.tree import Tree, is_folder, remove_folder
from stagedoor.protocol.shapes import DraftInfo


def fork(draft: Draft, *, chat: str, turn: str | None, overlaps: Overlaps) -> DraftInfo:
    """Its files, git state, ignored output and checkpoints. Nothing is left of a copy that fails."""
    draft.refresh()
    target = f"{draft.settings.folder}/{chat}"
    os.mkdir(target)
    try:
        _copy_stored(draft, target)
        with closing(Draft(structs.replace(draft.key, chat=chat), draft.settings)) as copy:
            if turn:
                checkpoints.rewind(copy, turn)
                checkpoints.forget_from(copy, turn)
            overlaps.note(copy.key, set(copy.edits.changes()))
            return listing.info(copy)
    except BaseException:
        remove_folder(target)
        raise


def _copy_stored(draft: Draft, target: str) -> None:
    _copy_picture(draft.picture, f"{target}/{OWN_FILES}")
    if draft.repository and draft.repository.picture is not draft.picture:
        _copy_picture(draft.repository.picture, f"{target}/git")
    shutil.copyfile(f"{draft.folder}/contents", f"{target}/contents")
    if draft.manifest.turns:
        shutil.copytree(f"{draft.folder}/turns", f"{target}/turns")
    manifest = structs.replace(draft.manifest, live_since=None, covers=draft.picture.covers)
    stored.store(f"{target}/manifest", manifest)


def _copy_picture(source: Picture, target: str) -> None:
    os.mkdir(target)
    copy, own = Picture(source.real.top, target), Tree(target, ours=True)
    for path, status in source.own.walk(""):
        with suppress(FileNotFoundError):  # a job has just removed it
            if source.is_whiteout(path, status):
                copy.make_whiteout(path)
            elif not is_folder(status):
                own.copy(source.own, path, status)
            else:
                own.make_folder(path)
                os.chmod(f"{target}/{path}", status.st_mode & 0o7777 | 0o700)
                if source.is_opaque(path):
                    copy.set_opaque(path, True)
