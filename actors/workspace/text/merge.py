"""The three-way merge of a change with what the file has become."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stagedoor.actors.change import Content
from stagedoor.actors.workspace.refusals import conflict
from stagedoor.actors.workspace.text.hunks import Side
from stagedoor.actors.workspace.text.spans import Span, changed_spans, count_lines

# Two writers that each turn 1 into 2 may have meant 3, so the same change twice is no success.
_ALREADY = "it already holds this very change, made by someone else"


class _Region(NamedTuple):
    """`base[start:end]`, and the spans in which each side changed it. With spans of both, they collide."""

    start: int
    end: int
    ours: list[Span]
    theirs: list[Span]

    def within(self, spans: list[Span]) -> slice:
        """Where this region lies in the side that has these spans."""
        first, last = spans[0], spans[-1]
        return slice(first.new_start - (first.old_start - self.start), last.new_end + self.end - last.old_end)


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
    if not _mix(old, ours, theirs):
        raise conflict(path, "it has changed since, and the versions differ in their encoding")
    return Content(old.to_bytes(_merge_lines(path, old.raw, ours.raw, theirs.raw)))


def combine(
    base: Content | None, ours: Content | None, theirs: Content | None
) -> tuple[Content | None, list[tuple[int, int]]] | None:
    """A merge that takes `ours` where the two clash, and in which the same change on both sides is fine.

    Gives the result, with the modes merged, and each clash as a half-open range of the lines of `theirs`,
    from 0. None where both changed the file and it cannot be merged by lines.
    """
    clashes: list[tuple[int, int]] = []
    if same_data(theirs, base) or same_data(theirs, ours):
        result = ours
    elif same_data(ours, base):
        result = theirs
    elif sides := _text_sides(base, ours, theirs):
        old, our, their = (side.raw for side in sides)
        regions = list(_regions(old, our, their))
        line = counted = 0
        for region in regions:
            if region.ours and region.theirs:
                where = region.within(region.theirs)
                if their[where] != our[region.within(region.ours)]:
                    line += their.count("\n", counted, where.start)
                    counted = where.start
                    clashes.append((line, line + count_lines(their, where.start, where.stop)))
        result = Content(sides[0].to_bytes(_join(regions, old, our, their)))
    else:
        return None
    if result and ours and theirs and not (ours.link or theirs.link):
        base_mode = base.mode if base and not base.link else None
        mode = ours.mode if theirs.mode is None else merge_mode(base_mode, ours.mode, theirs.mode)
        result = Content(result.data, mode)
    return result, clashes


def clashing_spans(base: Content | None, wanted: Content | None, found: Content | None) -> list[range] | None:
    """The offsets in `base`, as in a `Span`, at which `merge` fails. None where lines cannot be merged."""
    sides = _text_sides(base, wanted, found)
    if sides is None:
        return None
    regions = _regions(*(side.raw for side in sides))
    return [range(region.start, region.end) for region in regions if region.ours and region.theirs]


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


def _mix(old: Side, ours: Side, theirs: Side) -> bool:
    return old.mixes_with(ours) and old.mixes_with(theirs) and ours.mixes_with(theirs)


def _text_sides(*contents: Content | None) -> list[Side] | None:
    sides = [side for content in contents if content and (side := Side.of(content))]
    return sides if len(sides) == len(contents) and _mix(*sides) else None


def _merge_lines(path: str, base: str, ours: str, theirs: str) -> str:
    regions = list(_regions(base, ours, theirs))
    for region in regions:
        if region.ours and region.theirs:
            on_disk = region.theirs[0]
            first = theirs.count("\n", 0, on_disk.new_start) + 1
            last = first + count_lines(theirs, on_disk.new_start, on_disk.new_end) - 1
            where = f"lines {first}-{last}" if last > first else f"line {first}"
            if ours[region.within(region.ours)] == theirs[region.within(region.theirs)]:
                raise conflict(path, f"at {where} {_ALREADY}")
            raise conflict(path, f"it has been edited since at {where}, which this change also touches")
    return _join(regions, base, ours, theirs)


def _regions(base: str, ours: str, theirs: str) -> Iterator[_Region]:
    pieces = [(span, ours, True) for span in changed_spans(base, ours)]
    pieces += [(span, theirs, False) for span in changed_spans(base, theirs)]
    region: _Region | None = None
    last_place, glued = (-1, -1), False
    for span, source, is_ours in sorted(pieces, key=lambda piece: piece[0][:2]):
        if region and (span.old_start < region.end or span[:2] == last_place or glued):
            region = region._replace(end=max(region.end, span.old_end))
        else:
            if region:
                yield region
            region, glued = _Region(span.old_start, span.old_end, [], []), False
        (region.ours if is_ours else region.theirs).append(span)
        last_place = span[:2]
        # A last line with no ending would swallow what the other side put after it.
        glued |= span.new_end > span.new_start and source[span.new_end - 1] != "\n"
    if region:
        yield region


def _join(regions: Sequence[_Region], base: str, ours: str, theirs: str) -> str:
    parts, at = [], 0
    for region in regions:
        text = ours[region.within(region.ours)] if region.ours else theirs[region.within(region.theirs)]
        parts += [base[at : region.start], text]
        at = region.end
    return "".join(parts) + base[at:]
