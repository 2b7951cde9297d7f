"""Read before you write: what an agent has seen of each file, and what it may therefore change."""

from typing import NamedTuple, Self

from stagedoor.actors.change import Change
from stagedoor.actors.workspace.changes import Reading, Refusal
from stagedoor.protocol.tools import ReadFile


class Known(NamedTuple):
    digest: str
    lines: int | None = None  # from the first on, if it was not shown all
    was_cut: bool = False  # it was shown less than it asked for

    @classmethod
    def parse(cls, text: str) -> Self:
        digest, *part = text.split(" ")
        return cls(digest, int(part[0]), len(part) > 1) if part else cls(digest)

    def __str__(self) -> str:
        return self.digest if self.lines is None else f"{self.digest} {self.lines}{' cut' * self.was_cut}"


def after_reading(known: Known | None, tool: ReadFile, reading: Reading) -> Known:
    """Pages that are read in order add up."""
    assert reading.digest is not None
    if known is None or known.digest != reading.digest:
        known = Known(reading.digest, 0)
    if known.lines is None:
        return known
    if reading.shown is None:  # not one whole line
        return known._replace(was_cut=known.was_cut or (tool.offset or 1) == 1)
    first, last, count = reading.shown
    lines = max(known.lines, last) if first <= known.lines + 1 else known.lines
    was_cut = known.was_cut or last < min(count, first - 1 + (tool.limit or count))
    return Known(known.digest, lines, was_cut) if lines < count else Known(known.digest)


def objection(
    path: str, known: Known | None, found: str, replacement: Change | None, line_chars: int
) -> Refusal | None:
    """To changing a file that exists. An edit needs no fresh read, but a `replacement` of it all does."""
    if known is None:
        return Refusal("not_read", f"{path} exists, and this chat has not read it. Read it first.")
    if replacement and known.digest != found:
        return Refusal("stale_read", f"{path} has changed since you read it. Read it again.")
    if replacement and known.lines is not None and _takes_part_for_whole(known, replacement, line_chars):
        return Refusal(
            "not_read",
            f"You were not shown all of {path} from line {known.lines + 1:,} on, and this would drop some "
            "of that. Use edit_file, or read the rest first.",
        )
    return None


def _takes_part_for_whole(known: Known, change: Change, line_chars: int) -> bool:
    """A program that knows the file by other means may still edit all of it, or put another in its place."""
    if not (change.before and change.after):
        return False
    old, new = change.before.data.splitlines(), set(change.after.data.splitlines())
    unseen = old[known.lines :]
    dropped = [line for line in unseen if line not in new]
    is_what_it_saw = 2 * len(new.intersection(old[: known.lines])) > len(new)
    has_shrunk = known.was_cut and len(change.after.data) < len(change.before.data)
    if 2 * sum(map(len, dropped)) > sum(map(len, unseen)):
        return is_what_it_saw or has_shrunk
    # A line that was shown only in part, and comes back so.
    return known.was_cut and any(len(line) > line_chars for line in dropped)
