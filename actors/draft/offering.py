"""What a view's processes did, as one action: offered for review, or with `draft` on only told."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress

from msgspec import structs

from stagedoor.actors.change import Change
from stagedoor.actors.draft.contents import Version, has_content
from stagedoor.actors.draft.draft import Draft, Process, named
from stagedoor.actors.draft.interface import Collected, NeverRan
from stagedoor.actors.draft.surface import Outlets
from stagedoor.actors.draft.tree import is_folder, printable
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.runtime.sandbox.processes import Launch

_STASHED = "This came with a git stash. That stays in the chat's draft: your repository will not have it."
_SWITCHED = "This came with a git checkout, reset or merge in the chat's draft. Your own branch did not move."
_MOVED_AWAY = "Its content may have gone to {}, which stays in the chat's draft and does not land with this."
_STOPPED = "A command that was stopped ran at the same time, and may have written this."
_LARGE = "It stays in the chat's draft, where the user can accept it whole."


class Offering:
    """Of several views that run at once, the first to be collected has what was written meanwhile."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._edits = draft.edits
        self._collected: dict[int, set[str]] = {}  # by view, until decided
        self._unfit: dict[int, dict[str, tuple[str, str]]] = {}  # by printable name: the path, and why
        self._offered: dict[str, tuple[int, Version | None, Version | None]] = {}  # by whom, from, to

    def launch(self, id: int, launch: Launch, ports: Sequence[int]) -> Launch:
        access = structs.replace(self.draft.process(id).access, ports=ports)
        return self.draft.surface.launch(launch, access, self._report(id))

    def outlets(self, id: int) -> Outlets:
        return self.draft.surface.outlets(self.draft.process(id).access)

    def collect(self, id: int, edited: Collection[str]) -> Collected:
        draft, edits, process = self.draft, self._edits, self.draft.process(id)
        draft.absorb() if process.role == "session" else draft.exited(id)
        if reason := self._failure(id):
            raise NeverRan("no_view", f"The command did not run: its view could not be set up ({reason}).")
        self._promote(process, edited)
        changes = {path: each for path, each in edits.changes().items() if path in process.written}
        moves, kept = edits.moves_among(changes), sorted(process.kept)
        left = [path for path, each in changes.items() if not has_content(each.draft)] * (not draft.key.is_on)
        git_caution, notes = self._git_news(process)
        staying = [*kept, *left, *process.unfit]
        for path, entry in changes.items():
            is_lone_delete = entry.draft is None and path not in moves.values()
            away = _MOVED_AWAY.format(named(staying, 3)) if is_lone_delete and staying else None
            entry.caution = _LARGE if path in left else git_caution or away or entry.caution
        if kept:
            notes.append(
                f"Git-ignored output stays in this chat's draft, where its commands and file tools see it. "
                f"The real folder gets it only if the user takes it: {named(kept)}"
            )
        kept += [".git"] * (len(notes) > bool(kept))
        unfit, written = process.unfit, process.written
        for other in draft.processes.values():
            other.written, other.kept, other.unfit = other.written - written, set(), {}
        process.git, process.outputs = draft.git_standing(), None
        if draft.key.is_on:
            changed = f"Changed in the draft: {named(changes)}" if changes else ""
            remarks = [
                f"{printable(path)} can never reach the real folder. {why}" for path, why in unfit.items()
            ]
            return Collected([], kept, notes=notes, remarks=remarks, changed=changed)
        self._collected.setdefault(id, set()).update(changes)
        self._unfit[id] = {printable(path): (path, why) for path, why in unfit.items()}
        # Deletions go first, to make way for a file that replaces a folder, or the reverse.
        paths = sorted(
            [*changes, *self._unfit[id]], key=lambda it: (it not in changes or bool(changes[it].draft), it)
        )
        cautions = {path: entry.caution for path, entry in changes.items() if entry.caution}
        return Collected(paths, kept, moves, cautions, notes)

    def change(self, id: int, path: str) -> Change | None:
        edits = self._edits
        if unfit := self._unfit.get(id, {}).get(path):
            raise Refusal("unsupported", unfit[1])
        self.draft.absorb() if path not in self._collected.get(id, ()) else None
        if (entry := edits.entries.get(path)) is None:
            return None
        earlier = self._offered.get(path)
        before = earlier[2] if earlier and earlier[0] != id else entry.base
        if before == entry.draft:
            return None
        self._collected.setdefault(id, set()).add(path)
        for version in (before, entry.draft):
            if version and version.kind == "large":
                limit = f"over the limit of {edits.file_bytes:,} (limits.file_bytes)"
                stays = f" {_LARGE}" * (entry.caution == _LARGE)
                raise Refusal("too_large", f"It has {version.size:,} bytes, {limit}.{stays}")
            if version and not version.has_content:
                raise Refusal("unsupported", "It cannot be read.")
        self._offered[path] = id, before, entry.draft
        self.draft.held.add(path)
        change = edits.change(path, edits.contents.load(before), edits.contents.load(entry.draft))
        return Change(path, change.before, change.after, change.folders, entry.contested)

    def settle(self, id: int, decided: Sequence[str]) -> None:
        """Show the real file where a change is decided, unless it has been written again since."""
        draft, edits = self.draft, self._edits
        draft.absorb()
        if draft.key.is_on:  # nothing was offered, and all that was written stays
            return
        unfit = self._unfit.get(id, {})
        draft.drop_unfit([unfit.pop(name)[0] for name in decided if name in unfit])
        done = []
        for path in set(decided) & self._collected.get(id, set()):
            self._collected[id].discard(path)
            entry, offer = edits.entries.get(path), self._offered.get(path)
            if offer and offer[0] != id:
                continue
            self._offered.pop(path, None)
            draft.held.discard(path)
            if entry is None or not entry.is_change or entry.caution == _LARGE:
                continue
            if offer and offer[2] != entry.draft:
                # Written again. On top of a rejected change, all that differs from the disk is offered.
                if edits.real_version(path) != offer[1]:
                    entry.base, entry.contested = offer[2], False
            elif edits.real_version(path) == entry.draft:  # it need not be written again
                entry.base, entry.contested = entry.draft, False
            elif not any(path in others for others in self._collected.values()):
                done.append(path)
        self._revert(done)

    def close(self, id: int) -> None:
        """With `draft` off, what it wrote and nobody accepted is dropped."""
        draft = self.draft
        try:
            draft.exited(id)
            process = draft.process(id)
            if not draft.key.is_on:
                # What was written while only a command and lasting processes ran counts as the command's.
                others = [it for it in draft.processes.values() if it is not process]
                rivals = [it for it in others if it.role == "command" or process.role != "command"]
                shared = {path for it in rivals for path in it.written}
                changes = self._edits.changes()
                for path in process.written & shared & changes.keys():
                    changes[path].caution = _STOPPED
                self._collected.setdefault(id, set()).update(process.written - shared)
                self._unfit.setdefault(id, {}).update({path: (path, "") for path in process.unfit})
                self.settle(id, [*self._collected[id], *self._unfit[id]])
                if process.outputs is not None and len(draft.processes) == 1:  # half an install is of no use
                    for path in draft.outputs.known.keys() - process.outputs - {".git"}:
                        draft.outputs.spend(path, taken=False)
                    draft.outputs.forget_spent()
        finally:
            draft.processes.pop(id, None)
            self._collected.pop(id, None)
            self._unfit.pop(id, None)
            with suppress(FileNotFoundError):
                os.unlink(self._report(id))
        draft.left()

    def _revert(self, paths: list[str]) -> None:
        """What is in the way of one of them is still undecided, and takes it along later."""
        draft, edits = self.draft, self._edits
        waiting = {path for each in self._collected.values() for path in each}
        waiting.update(path for process in draft.running for path in process.written)
        strays = [
            path for path, each in edits.changes().items() if path not in waiting and each.caution != _LARGE
        ]
        for chosen in (strays, paths):
            with suppress(NotADirectoryError, IsADirectoryError):
                return edits.revert(set(chosen) - draft.held | set(paths))

    def _promote(self, process: Process, edited: Collection[str]) -> None:
        """An ignored file that an agent edits by name is reviewed like any other."""
        picture, edits = self.draft.picture, self._edits
        for path in edited:
            if path in edits.entries or not {"", "..", ".git"}.isdisjoint(path.lower().split("/")):
                continue
            if (own := picture.own.status(path)) and not is_folder(own) and edits.note_file(path, own, None):
                process.written.add(path)
                process.kept -= {each for each in process.kept if f"{path}/".startswith(f"{each}/")}

    def _git_news(self, process: Process) -> tuple[str | None, list[str]]:
        """Why its changes should not land unasked, and what to tell."""
        old, now = process.git, self.draft.git_standing()
        notes = []
        if now.pinned and now.head != old.head:
            notes.append(
                "Commits and branches stay in this chat's draft. The user's repository gets them only when "
                "the user makes a branch of the draft."
            )
        if left := set(now.other_branches) - set(old.other_branches):
            notes.append(
                f"The commits on {named(left)} reach the user only while that branch is checked out."
            )
        if now.stashes > old.stashes:
            notes.append("The stash stays in this chat's draft, and the user's repository does not have it.")
            return _STASHED, notes
        return _SWITCHED if now.pinned and now.origin != old.origin else None, notes

    def _report(self, id: int) -> str:
        return f"{self.draft.folder}/report-{id}"

    def _failure(self, id: int) -> str:
        with suppress(FileNotFoundError), open(self._report(id), errors="replace") as file:
            return file.read()
        return ""
