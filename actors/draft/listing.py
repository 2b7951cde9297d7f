"""A draft's net change, as a reviewer is shown it."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from stagedoor.actors.change import Change
from stagedoor.actors.draft import checkpoints, clashes
from stagedoor.actors.draft.contents import Version, has_content
from stagedoor.actors.draft.draft import Draft
from stagedoor.actors.draft.manifest import Count, Entry, Summary
from stagedoor.actors.draft.tree import is_folder
from stagedoor.actors.draft.warnings import warning_for
from stagedoor.actors.workspace.planning import remarks_on
from stagedoor.actors.workspace.secrets import is_secret, is_secret_name
from stagedoor.actors.workspace.text.hunks import Comparison
from stagedoor.protocol.commands.drafts import DraftDetail, DraftFile, DraftPage, IgnoredOutput
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.shapes import DraftInfo

PAGE_FILES = 5000
_VIRTUALENV = (
    "A virtualenv only works at the path where it was made, and this one was made in a copy. "
    "Make it again instead: `python3 -m venv {}`, then install the project's requirements into it."
)


class Item(NamedTuple):
    """One row of a listing. A rename has the entry of its old path too."""

    path: str
    entry: Entry
    old_path: str
    old_entry: Entry

    @property
    def sides(self) -> tuple[Version | None, Version | None]:
        return self.old_entry.base, self.entry.draft

    @property
    def in_conflict(self) -> bool:
        return self.entry.in_conflict or self.old_entry.in_conflict


def items(draft: Draft, turn: str | None = None) -> dict[str, Item]:
    if turn is None:
        changes, moves = draft.edits.changes(), draft.edits.moves()
    else:
        changes = checkpoints.changes_of(draft, turn)
        moves = draft.edits.moves_among(changes)
    sources = set(moves.values())
    return {
        path: Item(path, changes[path], moves.get(path, path), changes[moves.get(path, path)])
        for path in sorted(changes)
        if path not in sources
    }


def info(draft: Draft) -> DraftInfo:
    listed = items(draft).values()
    summaries = [_summary(draft, item) for item in listed]
    repository = draft.repository
    is_new = (
        repository and repository.record.pinned and repository.record.reviewed != repository.head().commit
    )
    return DraftInfo(
        files=len(listed),
        added=sum(summary.added for summary in summaries),
        removed=sum(summary.removed for summary in summaries),
        conflicts=sum(item.in_conflict for item in listed),
        commits=len(repository.history().commits) if repository and is_new else 0,
    )


def page(draft: Draft, cursor: str | None, turn: str | None, others: Mapping[str, set[str]]) -> DraftPage:
    """`others` has the paths that each other draft of the workspace changes."""
    draft.refresh()
    ignored = [] if cursor or turn else _ignored(draft)
    # Later pages keep the version of the first, or it would vouch for earlier files that have changed since.
    version, _, last = (cursor or str(draft.manifest.clock)).partition("/")
    listed = [item for path, item in items(draft, turn).items() if path > last]
    files = [describe(draft, item) for item in listed[:PAGE_FILES]]
    for chat, paths in others.items():
        for file in files:
            if file.path in paths or file.moved_from in paths:
                file.overlaps.append(chat)
    repository = draft.repository
    return DraftPage(
        version=version,
        files=files,
        commits=repository.history().commits if repository else [],
        ignored=ignored,
        next=f"{version}/{files[-1].path}" if len(listed) > PAGE_FILES else None,
        stashes=repository.stashes() if repository else 0,
        branches=repository.other_branches() if repository else [],
        switched=_switched(draft),
        turns=list(draft.manifest.turns),
    )


def detail(draft: Draft, path: str, turn: str | None) -> DraftDetail:
    draft.refresh()
    item = find(items(draft, turn), path)
    before, after = (draft.contents.load(side) if has_content(side) else None for side in item.sides)
    comparison = Comparison.of(before, after) if has_content(*item.sides) else None
    hunks = list(comparison.hunks()) if comparison else []
    # An edit of the old file that could not be brought along would be lost with any hunk.
    found = (
        [clashes.WHOLE] if item.old_entry.in_conflict and item.old_path != item.path else item.entry.clashes
    )
    return DraftDetail(
        version=str(draft.manifest.clock),
        hunks=hunks,
        old_text=comparison.old.show() if comparison else "",
        new_text=comparison.new.show() if comparison else "",
        file=describe(draft, item),
        clashes=clashes.clashing(found, hunks),
        old_data=before.data if before and not comparison else None,
        new_data=after.data if after and not comparison else None,
    )


def find(listed: Mapping[str, Item], path: str) -> Item:
    """A rename answers to its old path too."""
    path = os.path.normpath(path)
    if item := listed.get(path) or next((item for item in listed.values() if item.old_path == path), None):
        return item
    raise RpcError("unknown_file", f"the draft does not change {path!r}")


def describe(draft: Draft, item: Item) -> DraftFile:
    summary, (before, after), entry = _summary(draft, item), item.sides, item.entry
    is_rename, caution = item.old_path != item.path, entry.caution or item.old_entry.caution
    return DraftFile(
        path=item.path,
        kind="rename" if is_rename else "edit" if before and after else "create" if after else "delete",
        moved_from=item.old_path if is_rename else None,
        added=summary.added,
        removed=summary.removed,
        conflict=item.in_conflict,
        whole=summary.whole,
        remarks=[*summary.remarks, caution] if caution else list(summary.remarks),
        warning=summary.warning,
        revision=str(entry.revision),
    )


def _summary(draft: Draft, item: Item) -> Summary:
    entry, sides = item.entry, item.sides
    if entry.summary is None or entry.summary.of != sides:
        entry.summary = _summarise(draft, item.path, *sides)
    return entry.summary


def _summarise(draft: Draft, path: str, old: Version | None, new: Version | None) -> Summary:
    if not has_content(old, new):
        remarks = tuple(
            f"It {verb} a file of {side.size:,} bytes, " + _why_whole(side)
            for side, verb in ((old, "was"), (new, "becomes"))
            if side and not side.has_content
        )
        warning = warning_for(path, is_secret=is_secret_name(path))
        return Summary((old, new), whole=True, remarks=remarks, warning=warning)
    before, after = draft.contents.load(old), draft.contents.load(new)
    comparison = Comparison.of(before, after)
    secret = any(is_secret(f"{draft.key.root}/{path}", side.data) for side in (before, after) if side)
    return Summary(
        (old, new),
        added=comparison.added if comparison else 0,
        removed=comparison.removed if comparison else 0,
        whole=comparison is None,
        remarks=tuple(remarks_on(Change(path, before, after), comparison)),
        warning=warning_for(path, is_secret=secret),
    )


def _why_whole(version: Version) -> str:
    return "too large for a diff." if version.kind == "large" else "which cannot be read."


def _ignored(draft: Draft) -> list[IgnoredOutput]:
    listed = []
    for path, count in list(draft.outputs.listed().items())[:PAGE_FILES]:
        is_misplaced = draft.settings.kind == "copy" and draft.picture.own.status(f"{path}/pyvenv.cfg")
        advice = _VIRTUALENV.format(path) if is_misplaced else None
        warning = _output_warning(draft, path, count)
        listed.append(
            IgnoredOutput(path=path, files=count.files, bytes=count.bytes, advice=advice, warning=warning)
        )
    return listed


def _output_warning(draft: Draft, path: str, count: Count) -> str | None:
    """What lies deeper is a package's own, such as its `.npmrc`, and does not run."""
    inside = draft.picture.own.entries(path).items()
    names = [path, *(f"{path}/{name}" + "/" * is_folder(status) for name, status in inside)]
    risks = (warning_for(name, is_secret=name == path and is_secret_name(name)) for name in names)
    deletes = f"To take it deletes {count.deleted:,} of the real folder's files." if count.deleted else None
    return " ".join(filter(None, (next(filter(None, risks), None), deletes))) or None


def _switched(draft: Draft) -> str | None:
    if now := draft.other_branch():
        began = draft.manifest.branch
        return f"This draft was made on {began}, and the real folder is now on {now}. It would land there."
    return None
