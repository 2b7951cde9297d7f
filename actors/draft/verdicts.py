"""Accepting and discarding: only what the reviewer saw, and for an accept, what to land."""

import os

from msgspec import Struct

from stagedoor.actors.change import ChangeSet, Content, Transfer, seen
from stagedoor.actors.draft import clashes
from stagedoor.actors.draft.contents import Version, has_content, version_of
from stagedoor.actors.draft.draft import Draft, named
from stagedoor.actors.draft.listing import Item, find, items
from stagedoor.actors.draft.tree import UNSURE, Tree, remove_folder
from stagedoor.actors.workspace.changes import Refusal, check_hunks_or_text
from stagedoor.actors.workspace.text.edits import replace_text
from stagedoor.actors.workspace.text.hunks import Comparison
from stagedoor.protocol.commands.drafts import DraftAccept, DraftDiscard, FileChoice
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.paths import lies_in


class Acceptance(Struct):
    """An accept on its way. Its paths do not follow the real folder until `conclude` or `recover`."""

    set: ChangeSet
    conflicts: list[str] = []
    bases: dict[str, Version | None] = {}  # from which the draft's file goes on, once it has landed
    whole: list[str] = []
    in_part: list[str] = []
    edited: list[str] = []
    ignored: list[str] = []
    tip: str | None = None  # of the draft's commits

    @property
    def paths(self) -> list[str]:
        return [*self.whole, *self.in_part, *self.edited, *self.ignored]

    def news(self) -> str:
        parts = {
            "accepted": self.whole,
            "accepted some hunks of": self.in_part,
            "accepted, with edits of their own that your draft now has,": self.edited,
            "took the ignored output": self.ignored,
        }
        return " ".join(f"The user {verb} {named(paths)}." for verb, paths in parts.items() if paths)


def check_version(draft: Draft, version: str, *revisions: int, what: str = "the draft") -> None:
    is_known = version.isascii() and version.isdigit() and len(version) < 20
    if not is_known or not max(revisions, default=0) <= int(version) <= draft.manifest.clock:
        raise RpcError("stale_draft", f"{what} has changed since that version; look at the draft again")


def prepare(draft: Draft, command: DraftAccept) -> Acceptance:
    chosen = _chosen(draft, command)
    acceptance = Acceptance(ChangeSet([], []), ignored=_ignored(draft, command))
    acceptance.conflicts = [item.path for item, choice in chosen if item.in_conflict and _is_whole(choice)]
    if acceptance.conflicts:
        return acceptance
    remove_folder(f"{draft.folder}/export")
    os.mkdir(f"{draft.folder}/export")
    export = Tree(f"{draft.folder}/export", ours=True)
    for item, choice in chosen:
        _add_file(draft, acceptance, item, choice, export)
    for path in acceptance.ignored:
        for part, exists in draft.outputs.export(path, export).items():
            source = f"{export.top}/{part}" if exists else None
            acceptance.set.transfers.append(Transfer(part, source, seen(draft.picture.real.status(part))))
    acceptance.tip = draft.repository.head().commit if draft.repository else None
    draft.manifest.landing = set(acceptance.bases)
    return acceptance


def conclude(draft: Draft, acceptance: Acceptance, landed: bool) -> None:
    draft.manifest.landing = set()
    remove_folder(f"{draft.folder}/export")
    if landed:
        draft.absorb()
        for path, base in acceptance.bases.items():
            if entry := draft.edits.entries.get(path):
                entry.base, entry.real_stamp, entry.contested = base, UNSURE, False
                entry.reshaped = draft.manifest.tick()
                entry.clashes = clashes.still_there(entry.clashes, draft.edits.hunks(path))
        for path in set(acceptance.ignored) & draft.outputs.known.keys():
            draft.outputs.spend(path, taken=True)
        draft.manifest.tick()
    draft.refresh()
    if landed:
        _note_reviewed(draft, acceptance.tip)


def _note_reviewed(draft: Draft, tip: str | None) -> None:
    """Once every file is decided, the commits that held them wait for nobody."""
    if draft.repository and not draft.edits.changes():
        draft.repository.record.reviewed = tip


def recover(draft: Draft) -> None:
    """Once the chat has seen to it that an accept which a crash cut off is whole or gone."""
    draft.manifest.landing = set()
    draft.refresh()


def discard(draft: Draft, command: DraftDiscard) -> str:
    """Gives the news for the agent."""
    edits, repository = draft.edits, draft.repository
    chosen, ignored = _chosen(draft, command), _ignored(draft, command)
    if any(choice.text is not None for _, choice in chosen):
        raise RpcError("invalid_params", "a discard takes no `text`")
    git = draft.git_standing()
    drops_commits = command.files is None and (git.pinned or git.stashes or git.other_branches)
    if repository and drops_commits:
        check_version(draft, command.version, repository.record.revision, what="the draft's last commit")
    whole = [item for item, choice in chosen if _is_whole(choice) or _count(draft, item, choice) is None]
    parts = [(item, choice) for item, choice in chosen if item not in whole]
    try:
        edits.revert({path for item in whole for path in (item.path, item.old_path)})
    except (NotADirectoryError, IsADirectoryError) as error:
        text = f"{error.filename} cannot come back: {error.strerror}; discard that too"
        raise RpcError("draft_failed", text) from None
    for item, choice in parts:
        comparison, after = _comparison(draft, item), item.entry.draft
        kept = set(range(len(comparison.spans))) - set(choice.hunks or ())
        edits.write(item.path, Content(comparison.keep(kept), after.mode if after else None))
    for path in ignored:
        draft.outputs.spend(path, taken=False)
    if command.files is None:
        _discard_unlisted(draft)
    elif chosen and repository:
        _note_reviewed(draft, repository.head().commit)
    draft.show_edits()
    told = {
        "your changes to": [item.path for item in whole],
        "some hunks of your changes to": [item.path for item, _ in parts],
        "the ignored output": ignored,
    }
    news = [f"The user discarded {what} {named(paths)}." for what, paths in told.items() if paths]
    return " ".join(news + ["The user discarded your commits and stashes."] * bool(drops_commits))


def _discard_unlisted(draft: Draft) -> None:
    """What no call can name: what it has staged, a clone's `.git`, ignored files that it only deleted."""
    repository = draft.repository
    draft.manifest.set_aside.clear()
    if repository:
        repository.discard()
    for path in draft.outputs.known.keys() - draft.outputs.listed().keys():
        if not (repository and lies_in(repository.location.own, f"{draft.key.root}/{path}")):
            draft.outputs.spend(path, taken=False)


def _chosen(draft: Draft, command: DraftAccept | DraftDiscard) -> list[tuple[Item, FileChoice]]:
    draft.refresh()
    listed, version = items(draft), command.version
    if command.files is None:
        check_version(draft, version, draft.manifest.revision)
        chosen = [(item, FileChoice(path=path)) for path, item in listed.items()]
    else:
        check_version(draft, version)
        chosen = [(_find(draft, listed, choice.path, version), choice) for choice in command.files]
    if len({item.path for item, _ in chosen}) < len(chosen):
        raise RpcError("invalid_params", "`files` names a file twice")
    for item, choice in chosen:
        check_hunks_or_text(choice.hunks, choice.text)
        for entry in (item.entry, item.old_entry):
            # A text replaces the real file, and hunks go by their number.
            moved = entry.rebased if choice.text is not None else entry.reshaped if choice.hunks else 0
            check_version(draft, version, entry.revision, moved, what=item.path)
        if not draft.held.isdisjoint((item.path, item.old_path)):
            raise RpcError("chat_busy", f"a change to {item.path} waits for an answer; answer that")
    return [(item, choice) for item, choice in chosen if choice.hunks != []]


def _find(draft: Draft, listed: dict[str, Item], path: str, version: str) -> Item:
    try:
        return find(listed, path)
    except RpcError:
        check_version(draft, version, draft.manifest.clock, what=path)
        raise


def _ignored(draft: Draft, command: DraftAccept | DraftDiscard) -> list[str]:
    paths = list(dict.fromkeys(path.rstrip("/") for path in command.ignored))
    listed = draft.outputs.listed(afresh=paths) if paths else {}
    for path in paths:
        revision = draft.outputs.known[path].revision if path in listed else draft.manifest.clock
        check_version(draft, command.version, revision, what=path)
        if path not in listed:
            raise RpcError("unknown_file", f"the draft has no ignored output {path!r}")
    return paths


def _is_whole(choice: FileChoice) -> bool:
    return choice.hunks is None and choice.text is None


def _comparison(draft: Draft, item: Item) -> Comparison:
    comparison = Comparison.of(*map(draft.contents.load, item.sides)) if has_content(*item.sides) else None
    if comparison is None:
        raise RpcError("merge_not_applicable", f"{item.path} has no lines: it is taken whole or not at all")
    return comparison


def _count(draft: Draft, item: Item, choice: FileChoice) -> int | None:
    """How many hunks the file has, or None if all are chosen. One with no lines counts as the hunk 0."""
    hunks = set(choice.hunks or ())
    is_text = has_content(*item.sides) and Comparison.of(*map(draft.contents.load, item.sides))
    count = max(len(is_text.spans) if is_text else 0, 1)
    if unknown := sorted(hunks - set(range(count))):
        raise RpcError("invalid_params", f"{item.path} has no hunk {unknown[0]}: there are {count}, from 0")
    return None if len(hunks) == count else count


def _add_file(draft: Draft, acceptance: Acceptance, item: Item, choice: FileChoice, export: Tree) -> None:
    edits, path, after = draft.edits, item.path, item.entry.draft
    is_whole = _is_whole(choice) or (choice.text is None and _count(draft, item, choice) is None)
    wanted = None if is_whole else _amended(draft, item, choice)
    acceptance.bases[path] = after
    if wanted and choice.text is None:
        acceptance.bases[path] = draft.contents.keep(version_of(wanted), wanted)
    (acceptance.whole if is_whole else acceptance.in_part if choice.hunks else acceptance.edited).append(path)
    halves = [(path, item.entry.base, after)]
    if item.old_path != path:
        halves.append((item.old_path, item.old_entry.base, None))
        acceptance.bases[item.old_path] = None
    for each, old, new in halves:
        if has_content(old, new):
            content = wanted if wanted and each == path else draft.contents.load(new)
            acceptance.set.changes.append(edits.change(each, draft.contents.load(old), content))
        else:
            if new:
                export.link(draft.picture.own, each)
            source = f"{export.top}/{each}" if new else None
            acceptance.set.transfers.append(Transfer(each, source, seen(draft.picture.real.status(each))))


def _amended(draft: Draft, item: Item, choice: FileChoice) -> Content:
    comparison, mode = _comparison(draft, item), next(side.mode for side in item.sides[::-1] if side)
    if choice.text is None:
        return Content(comparison.keep(set(choice.hunks or ())), mode)
    encoding, most = comparison.encoding, draft.settings.limits.file_bytes
    old = "" if comparison.recoded else encoding.decode(comparison.old.data)
    try:
        return Content(replace_text(item.path, old, choice.text, encoding, most), mode)
    except Refusal as refusal:
        code = "too_large" if refusal.code == "too_large" else "merge_not_applicable"
        raise RpcError(code, refusal.cause) from None
