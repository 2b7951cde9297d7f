"""The three-way merge of a change with what the file has become."""

from stagedoor.actors.change import Content
from stagedoor.actors.workspace.refusals import conflict
from stagedoor.actors.workspace.text.hunks import Side
from stagedoor.actors.workspace.text.spans import changed_spans, count_lines

# Two writers that each turn 1 into 2 may have meant 3, so the same change twice is no success.
_ALREADY = "it already holds this very change, made by someone else"


def merge(path: str, base: Content | None, wanted: Content | None, found: Content | None) -> Content | None:
    """What `found` becomes by the change from `base` to `wanted`, modes apart. Raises a conflict."""
    if same_data(found, base):
        return wanted
    if same_data(wanted, base) and (found is not None or base is None):
        return found
    if found is None:
        raise conflict(path, "it has been deleted or moved since")
    if base is None:
        raise conflict(path, "a file of that name has been created since")
    if wanted is None:
        raise conflict(path, "it has been edited since, and deleting it would lose that work")
    if same_data(found, wanted):
        raise conflict(path, _ALREADY)
    old, ours, theirs = Side.of(base), Side.of(wanted), Side.of(found)
    if old is None or ours is None or theirs is None:
        raise conflict(path, "it has changed since, and binary files and symlinks cannot be merged")
    if not (old.mixes_with(ours) and old.mixes_with(theirs) and ours.mixes_with(theirs)):
        raise conflict(path, "it has changed since, and the versions differ in their encoding")
    return Content(old.to_bytes(_merge_lines(path, old.raw, ours.raw, theirs.raw)))


def merge_mode(base: int | None, wanted: int | None, found: int) -> int:
    """Only the bits that the change flips are touched, so a chmod in the meantime survives."""
    if wanted is None:
        return found
    flipped = 0o7777 if base is None else base ^ wanted
    return found & ~flipped | wanted & flipped


def same_data(one: Content | None, other: Content | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.link == other.link and one.data == other.data


def _merge_lines(path: str, base: str, ours: str, theirs: str) -> str:
    our_spans, their_spans = changed_spans(base, ours), changed_spans(base, theirs)
    pieces = sorted(
        [(span, ours, False) for span in our_spans] + [(span, theirs, True) for span in their_spans],
        key=lambda piece: piece[0][:2],
    )
    parts: list[str] = []
    start, end, text = -1, 0, "\n"  # of the piece before
    on_disk = None
    for span, source, is_theirs in pieces:
        new_text = source[span.new_start : span.new_end]
        same_place = (start, end) == span[:2]
        # A last line with no ending would swallow what the other side put after it.
        glued = text != "" and not text.endswith("\n")
        if is_theirs:
            on_disk = span
        if on_disk and (span.old_start < end or same_place or glued):
            first = theirs.count("\n", 0, on_disk.new_start) + 1
            last = first + count_lines(theirs, on_disk.new_start, on_disk.new_end) - 1
            where = f"lines {first}-{last}" if last > first else f"line {first}"
            if same_place and text == new_text:
                raise conflict(path, f"at {where} {_ALREADY}")
            raise conflict(path, f"it has been edited since at {where}, which this change also touches")
        parts += [base[end : span.old_start], new_text]
        start, end, text = span.old_start, span.old_end, new_text
    return "".join(parts) + base[end:]
