"""Where a draft's file and the real one disagree."""

from collections.abc import Sequence

from stagedoor.actors.change import Content
from stagedoor.actors.draft.manifest import Clash
from stagedoor.actors.workspace.text.hunks import Comparison
from stagedoor.protocol.shapes import Hunk

WHOLE = Clash("", "")  # of a file with no lines to tell apart; in any other, every hunk has it
_KEPT_CHARS = 4000


def hunks_of(real: Content | None, draft: Content | None) -> list[Hunk]:
    comparison = Comparison.of(real, draft)
    return list(comparison.hunks()) if comparison else []


def clashes_at(hunks: Sequence[Hunk], lines: Sequence[tuple[int, int]] | None) -> list[Clash]:
    """For the hunks that meet these ranges of the real file's lines, or for all."""
    if lines is not None:
        hunks = [hunk for hunk in hunks if any(_meets(hunk, *each) for each in lines)]
    elif not hunks:
        return [WHOLE]
    return [Clash(hunk.old_text[:_KEPT_CHARS], hunk.new_text[:_KEPT_CHARS]) for hunk in hunks]


def still_there(clashes: Sequence[Clash], hunks: Sequence[Hunk]) -> list[Clash]:
    return [clash for clash in clashes if any(_has(hunk, clash) for hunk in hunks)]


def clashing(clashes: Sequence[Clash], hunks: Sequence[Hunk]) -> list[int]:
    return [hunk.index for hunk in hunks if any(_has(hunk, clash) for clash in clashes)]


def _has(hunk: Hunk, clash: Clash) -> bool:
    return _holds(hunk.old_text, clash.theirs) and _holds(hunk.new_text, clash.ours)


def _holds(text: str, lines: str) -> bool:
    return f"\n{lines}" in f"\n{text}"


def _meets(hunk: Hunk, start: int, end: int) -> bool:
    first = hunk.old_start - 1
    last = first + hunk.old_count
    if start == end or first == last:
        return first <= end and start <= last
    return first < end and start < last
