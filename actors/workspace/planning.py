"""A change on its way to the disk: proposed, described, and planned against the file as it is now."""

import os
from bisect import bisect_left
from collections.abc import Sequence

from stagedoor.actors.change import Change, Content
from stagedoor.actors.workspace import refusals
from stagedoor.actors.workspace.changes import Detail, Plan, Proposal, Rebased, Refusal
from stagedoor.actors.workspace.disk import Disk
from stagedoor.actors.workspace.files import WritingTool
from stagedoor.actors.workspace.paths import Paths, Place, is_under_git
from stagedoor.actors.workspace.refusals import shown
from stagedoor.actors.workspace.secrets import is_secret, is_secret_name
from stagedoor.actors.workspace.text.edits import apply_edits, replace_text
from stagedoor.actors.workspace.text.encoding import UTF_8, digest, sniff
from stagedoor.actors.workspace.text.hunks import Comparison
from stagedoor.actors.workspace.text.merge import clashing_spans, combine, merge, merge_mode, same_data
from stagedoor.actors.workspace.writing import content_at, is_locked
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Standing
from stagedoor.protocol.tools import DeleteFile, EditFile, WriteFile

_WITHHELD = "[No diff: the file holds credentials.]\n"
_CONTESTED = "it was changed by someone else while the command wrote it"


class Planner:
    def __init__(self, paths: Paths, disk: Disk, limits: Limits) -> None:
        self._paths = paths
        self._disk = disk
        self._limits = limits

    def propose(self, tool: WritingTool) -> Proposal:
        place = self._paths.resolve(tool.path, follow=not isinstance(tool, DeleteFile))
        if place.entry is None and isinstance(tool, WriteFile):
            if tool.path.endswith(("/", "/.", "/..")):
                raise Refusal("is_directory", f"{shown(tool.path)} names a folder. Name a file in it.")
            data = replace_text(place.path, "", tool.content, UTF_8, self._limits.file_bytes)
            change = Change(place.path, None, Content(data), place.missing)
        else:
            change = self._change_existing(tool, place)
        return self._describe(change, tool.path)

    def describe(self, change: Change) -> Proposal:
        self._paths.admit(change.path)
        for side in (change.before, change.after):
            if side and len(side.data) > self._limits.file_bytes:
                raise refusals.too_large(change.path, len(side.data), self._limits.file_bytes)
        return self._describe(change, change.path)

    def standing(
        self, change: Change, hunks: Sequence[int] | None = None, text: str | None = None
    ) -> Standing:
        amended = hunks is not None or text is not None
        wanted = self._amend(change, hunks, text)[0] if amended else change.after
        try:
            _, rebased = self._rebase(change, wanted, settled=amended)
        except (Refusal, OSError) as error:
            refusal = error if isinstance(error, Refusal) else refusals.from_os_error(error, change.path)
            clashes = self._clashes(change, wanted, hunks) if refusal.code == "conflict" else []
            return Standing(disk="conflict", conflict=refusal.cause, clashes=clashes)
        return Standing(disk="mergeable" if rebased else "unchanged")

    def rebased(self, change: Change) -> Rebased:
        place, found = self._found(change)
        combined = None if change.contested else combine(change.before, change.after, found)
        after, lines = combined or (change.after, None)
        anew = Change(change.path, found, after, tuple(sorted({*change.folders, *place.missing}, key=len)))
        comparison = Comparison.of(found, after)
        clashes = [
            hunk.index
            for hunk in (comparison.hunks() if comparison else ())
            if lines is None or _meets(hunk.old_start - 1, hunk.old_start - 1 + hunk.old_count, lines)
        ]
        return Rebased(anew, _digest(found) or "none", clashes)

    def _clashes(self, change: Change, wanted: Content | None, hunks: Sequence[int] | None) -> list[int]:
        """Where the file cannot be merged by lines, every hunk that is kept."""
        comparison = Comparison.of(change.before, change.after)
        spans = comparison.spans if comparison else []
        kept = range(len(spans)) if hunks is None else sorted(set(hunks))
        try:
            clashing = clashing_spans(change.before, wanted, self._found(change)[1])
        except (Refusal, OSError):
            clashing = None
        if not clashing or (comparison and comparison.recoded):
            return list(kept)
        ranges = [(each.start, each.stop) for each in clashing]
        return [index for index in kept if _meets(spans[index].old_start, spans[index].old_end, ranges)]

    def detail(self, change: Change) -> Detail:
        comparison = Comparison.of(change.before, change.after)
        standing = self.standing(change)
        return Detail(
            hunks=list(comparison.hunks()) if comparison else [],
            old_text=comparison.old.show() if comparison else "",
            new_text=comparison.new.show() if comparison else "",
            binary=comparison is None,
            disk=standing.disk,
            conflict=standing.conflict,
            clashes=standing.clashes,
        )

    def plan(self, change: Change, hunks: Sequence[int] | None, text: str | None) -> Plan:
        amended = hunks is not None or text is not None
        wanted, how = self._amend(change, hunks, text) if amended else (change.after, "")
        landing, rebased = self._rebase(change, wanted, settled=amended)
        secret = self._holds_secret(landing) or (landing != change and self._holds_secret(change))
        difference = ""
        if not same_data(landing.after, change.after):
            reasons = [how] if not same_data(wanted, change.after) else []
            if rebased:
                reasons.append("The file had been edited since the proposal, and those edits were kept.")
            against = Change(change.path, change.after, landing.after)
            difference = (
                f"{' '.join(reasons)} From the proposal to what landed:\n{self._diff(against, secret)}"
            )
        return Plan(
            change=landing,
            after_digest=_digest(landing.after),
            diff=self._diff(landing, secret),
            difference=difference,
            rebased=rebased,
        )

    def _change_existing(self, tool: WritingTool, place: Place) -> Change:
        path, max_bytes = place.path, self._limits.file_bytes
        if place.entry is None or place.entry.kind != "link":
            if place.file().size > max_bytes:
                raise refusals.too_large(path, place.file().size, max_bytes, "Change it with a command.")
            if is_locked(self._disk, place):
                raise refusals.read_only(path)
        found = content_at(self._disk, place, max_bytes + 1)
        if found is None:
            raise refusals.not_found(path)
        if len(found.data) > max_bytes:
            raise refusals.too_large(path, len(found.data), max_bytes, "Change it with a command.")
        if isinstance(tool, DeleteFile):
            return Change(path, found, None)
        # Whether a text matches would give the content away, a guess at a time.
        if isinstance(tool, EditFile) and (
            is_secret_name(tool.path) or is_secret(place.absolute, found.data)
        ):
            raise refusals.secret(path)
        encoding = sniff(found.data)
        if encoding is None and isinstance(tool, EditFile):
            raise refusals.binary(path)
        old = encoding.decode(found.data) if encoding else ""
        try:
            if isinstance(tool, WriteFile):
                data = replace_text(path, old, tool.content, encoding or UTF_8, max_bytes)
            elif not tool.edits:
                raise Refusal("blank_edit", "edits is empty. Give at least one old_text and new_text.")
            elif len(tool.edits) > self._limits.edits_per_call:
                most = self._limits.edits_per_call
                raise Refusal("too_large", f"One call takes at most {most:,} edits. Make several calls.")
            else:
                data = apply_edits(path, old, tool.edits, encoding or UTF_8, max_bytes)
        except Refusal as refusal:
            raise Refusal(refusal.code, refusal.text, path=path, digest=digest(found.data)) from None
        return Change(path, Content(found.data), Content(data))

    def _describe(self, change: Change, spelled: str) -> Proposal:
        comparison = Comparison.of(change.before, change.after)
        hunks = comparison.first_hunks(self._limits.event_hunk_bytes) if comparison else []
        hunk_count = len(comparison.spans) if comparison else 0
        secret = self._holds_secret(change) or (spelled != change.path and is_secret_name(spelled))
        git = is_under_git(change.path) or (
            spelled != change.path and is_under_git(os.path.normpath(spelled))
        )
        remarks = remarks_on(change, comparison)
        if git:
            remarks.append("It is under .git, where a change can make git run commands.")
        if secret:
            remarks.append("It is a credential file.")
        return Proposal(
            change=change,
            before_digest=_digest(change.before),
            after_digest=_digest(change.after),
            hunks=hunks,
            hunk_count=hunk_count,
            truncated=len(hunks) < hunk_count,
            added=comparison.added if comparison else 0,
            removed=comparison.removed if comparison else 0,
            diff=self._diff(change, secret, comparison),
            encoding=comparison.encoding.codec if comparison else None,
            remarks=remarks,
            protected=git or secret,
        )

    def _holds_secret(self, change: Change) -> bool:
        absolute = self._paths.absolute(change.path)
        return any(is_secret(absolute, side.data) for side in (change.before, change.after) if side)

    def _diff(self, change: Change, secret: bool, comparison: Comparison | None = None) -> str:
        """For a model to read."""
        if same_data(change.before, change.after):
            return ""
        if secret:
            return _WITHHELD
        comparison = comparison or Comparison.of(change.before, change.after)
        if comparison is None:
            return f"[No diff: {shown(change.path)} is binary or a symlink.]\n"
        old_path, new_path = (change.path if side else None for side in (change.before, change.after))
        return comparison.unified(old_path, new_path, self._limits.result_diff_bytes)

    def _amend(
        self, change: Change, hunks: Sequence[int] | None, text: str | None
    ) -> tuple[Content | None, str]:
        """What the reviewer wants in place of `change.after`, and a sentence that says so."""
        comparison = Comparison.of(change.before, change.after)
        if change.after is None or comparison is None:
            raise Refusal(
                "merge_not_applicable", "A delete, a binary file or a symlink is taken whole or not."
            )
        if text is not None:
            encoding, side = comparison.encoding, comparison.old
            old = "" if comparison.recoded else encoding.decode(side.data)
            data = replace_text(change.path, old, text, encoding, self._limits.file_bytes)
            return Content(data, change.after.mode), "The reviewer replaced the proposed text."
        kept, count = set(hunks or ()), len(comparison.spans)
        if unknown := sorted(index for index in kept if not 0 <= index < count):
            raise Refusal(
                "merge_not_applicable", f"There is no hunk {unknown[0]}: there are {count}, from 0."
            )
        how = f"The reviewer kept {len(kept)} of {count} hunks and dropped the rest."
        if change.before is None and count and not kept:
            return None, how
        return Content(comparison.keep(kept), change.after.mode), how

    def _found(self, change: Change) -> tuple[Place, Content | None]:
        path, max_bytes = change.path, self._most_bytes(change)
        place = self._paths.revisit(path)
        if place.entry and place.entry.kind not in ("file", "link"):
            raise refusals.conflict(path, "a folder or a special file now has that name")
        found = content_at(self._disk, place, max_bytes + 1)
        if found and len(found.data) > max_bytes:
            raise refusals.conflict(path, f"it has since grown past the limit of {max_bytes:,} bytes")
        return place, found

    def _most_bytes(self, change: Change) -> int:
        return max(self._limits.file_bytes, len(change.before.data) if change.before else 0)

    def _rebase(self, change: Change, wanted: Content | None, *, settled: bool) -> tuple[Change, bool]:
        """The change from the file as it is now, and whether that differs from the base."""
        path, base, max_bytes = change.path, change.before, self._most_bytes(change)
        place, found = self._found(change)
        if change.contested and not settled:
            raise refusals.conflict(path, _CONTESTED)
        after = merge(path, base, wanted, found)
        rebased = not same_data(found, base)
        if after and rebased and len(after.data) > max_bytes:
            raise refusals.too_large(path, len(after.data), max_bytes, "That is with the edits made since.")
        if found is None:
            return Change(
                path, None, after, tuple(sorted({*change.folders, *place.missing}, key=len))
            ), rebased
        if after is None:
            locked_since = base and base.mode and base.mode & 0o222 and is_locked(self._disk, place)
            if locked_since:
                raise refusals.read_only(path)
            return Change(path, found, None, change.folders), rebased
        if found.mode is None or after.link:
            return Change(path, found, after), rebased
        mode = merge_mode(base.mode if base else None, wanted.mode if wanted else None, found.mode)
        if mode == found.mode:
            return Change(path, Content(found.data), Content(after.data)), rebased
        return Change(path, found, Content(after.data, mode)), rebased


def _meets(start: int, end: int, ranges: Sequence[tuple[int, int]]) -> bool:
    """Whether it overlaps one of the sorted, half-open ranges. A gap also meets what it borders on."""
    first = bisect_left(ranges, start, key=lambda each: each[1])
    return any(
        (low < end and start < high) or ((start == end or low == high) and low <= end)
        for low, high in ranges[first : first + 3]
    )


def _digest(content: Content | None) -> str | None:
    return digest(content.data) if content else None


def remarks_on(change: Change, comparison: Comparison | None) -> list[str]:
    """What a reviewer cannot see in the hunks."""
    before, after = change.before, change.after
    remarks = []
    for side, verb in ((before, "was"), (after, "becomes")):
        if side and side.link:
            remarks.append(f"It {verb} a symlink to {shown(os.fsdecode(side.data))}.")
        elif side and comparison is None:
            kind = "text" if sniff(side.data) else "binary"
            remarks.append(f"It {verb} a {kind} file of {len(side.data):,} bytes.")
    if after and after.mode is not None and not after.link:
        if before and before.mode is not None and not before.link:
            if before.mode != after.mode:
                remarks.append(f"Its mode changes from {before.mode:04o} to {after.mode:04o}.")
        elif after.mode & 0o7111:
            remarks.append(f"Its mode is {after.mode:04o}.")
    if comparison and before and after:
        old, new = comparison.old, comparison.new
        if comparison.recoded:
            remarks.append(f"Its encoding changes from {old.encoding.label} to {new.encoding.label}.")
        if "\n" in old.raw and "\n" in new.raw and ("\r\n" in old.raw) != ("\r\n" in new.raw):
            remarks.append(
                "It gains CRLF line endings." if "\r\n" in new.raw else "Its CRLF endings become LF."
            )
    if change.path.startswith("/"):
        remarks.append("It lies outside the workspace.")
    if change.contested:
        remarks.append(f"{_CONTESTED.capitalize()}. Only chosen hunks or a replacement text can be applied.")
    return remarks
