"""Approvals as lines to read."""

import re
from collections.abc import Iterable, Iterator, Sequence

from stagedoor.protocol.commands.review import Answered
from stagedoor.protocol.shapes import Hunk, Pending, PendingDetail, Question
from stagedoor.ui.cli.printing import Line, block, plain
from stagedoor.ui.cli.prose import Prose
from stagedoor.ui.wording import describe_group, kind_of, shared_group, subject

MARKED_LINE_CHARS = 1000
PLAN_COLUMNS = 76
# Enough blank space to push the rest of a command off the screen.
_PADDING = re.compile(r"(?<![ \t\n])(?:(?:[ \t]*\n){5,}|[ \t\n]{200,})")

KIND_STYLES = {
    "create": "green",
    "edit": "yellow",
    "delete": "red",
    "rename": "cyan",
    "command": "magenta",
    "host": "magenta",
    "question": "cyan",
    "plan": "cyan",
}
QUESTIONS = {
    "command": "Run this command",
    "plan": "Carry out this plan",
    "create": "Create this file",
    "edit": "Apply this change",
    "delete": "Delete this file",
    "rename": "Rename this file",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def split_lines(text: str) -> list[str]:
    """With their endings, and counted as hunks count them: only a line feed ends a line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def size(pending: Pending) -> str:
    if pending.kind == "command" or kind_of(pending) == "rename":
        return ""
    return "binary" if pending.binary else f"+{pending.added} -{pending.removed}"


def shown_hunks(pending: Pending) -> list[Hunk]:
    """Of a move, only how the file differs from what it was, which only its detail has."""
    if not pending.moved_from:
        return pending.hunks
    moved = pending.move_hunks if isinstance(pending, PendingDetail) else []
    return pending.hunks if moved is None else moved


def headline(pending: Pending) -> list[Line]:
    """What is asked, and all about it that the hunks do not show."""
    line: Line = [(f"bold {KIND_STYLES[kind_of(pending)]}", kind_of(pending))]
    if pending.path is not None:
        line += [("bold", f" {subject(pending)}"), ("", f"  {size(pending)}")]
    elif pending.host:
        line.append(("bold", f" {pending.host}, for a command that runs"))
    if pending.hunk_count > 1:
        line.append(("", f" in {pending.hunk_count} hunks"))
    lines = [[*line, ("dim", f"  {pending.id}")]]
    if pending.question:
        lines += _question_lines(pending.question)
    elif pending.plan:
        lines += _plan_lines(pending.plan)
    elif pending.command is not None:
        lines += block(_PADDING.sub(_name_padding, pending.command), "bold", first="  $ ", rest="  > ")
    notes = list(pending.remarks)
    if isinstance(pending, PendingDetail):
        notes += _detail_notes(pending)
        if group := shared_group(pending):
            lines.append(plain(f"  one of {describe_group(group)}", "dim"))
    return lines + [line for note in notes for line in block(note, "yellow", first="  ! ")]


def approval_lines(pending: Pending) -> Iterator[Line]:
    yield from headline(pending)
    yield from marked_hunk_lines(
        shown_hunks(pending), pending.clashes if isinstance(pending, PendingDetail) else ()
    )


def hunk_lines(hunk: Hunk) -> Iterator[Line]:
    parts = [split_lines(text) for text in (hunk.before, hunk.old_text, hunk.new_text, hunk.after)]
    # Where every line ends in CRLF, say so once. Anywhere else each CR is spelled out.
    endings = {line.endswith("\r\n") for part in parts for line in part if line.endswith("\n")}
    ending = "\r\n" if endings == {True} else "\n"
    span = f"@@ -{hunk.old_start},{hunk.old_count} +{hunk.new_start},{hunk.new_count} @@"
    yield [("cyan", f"{span} hunk {hunk.index}"), ("dim", " (CRLF)" if ending == "\r\n" else "")]
    before, old, new, after = parts
    paired = len(old) == len(new)
    for sign, style, lines, others in (
        (" ", "", before, None),
        ("-", "red", old, new if paired else None),
        ("+", "green", new, old if paired else None),
        (" ", "", after, None),
    ):
        for number, line in enumerate(lines):
            other = others[number].removesuffix(ending) if others else ""
            yield [(style, sign), *_mark_difference(line.removesuffix(ending), other, style)]
            if not line.endswith("\n"):
                yield plain("\\ No newline at end of file", "dim")


def marked_hunk_lines(hunks: Iterable[Hunk], clashes: Sequence[int]) -> Iterator[Line]:
    for hunk in hunks:
        yield from hunk_lines(hunk)
        if hunk.index in clashes:
            yield plain(f"! Hunk {hunk.index} clashes with an edit in the real folder.", "bold red")


def patch_lines(patch: str) -> Iterator[Line]:
    for row in split_lines(patch):
        style = "bold" if row.startswith("diff --git ") else _DIFF_STYLES.get(row[0], "")
        yield plain(row.removesuffix("\n"), style)


def unified_lines(diff: str) -> list[Line]:
    rows = diff.removesuffix("\n").split("\n")
    first_hunk = next((number for number, row in enumerate(rows) if row.startswith("@@")), 0)
    return [
        plain(f"  {row.removesuffix(chr(13))}", _DIFF_STYLES.get(row[:1], "")) for row in rows[first_hunk:]
    ]


def answer_lines(answer: Answered, what: str) -> list[Line]:
    style = {"applied": "green", "started": "green", "rejected": "yellow"}.get(answer.result, "red")
    if answer.unchanged:
        return [[("yellow", "nothing to write"), ("", f" for {what}")]]
    lines = [[(style, answer.result), ("", f" {what}"), ("dim", "  (it goes on waiting)" * answer.waiting)]]
    return lines + (block(answer.text, "dim", first="  ") if answer.text else [])


def went_wrong(answer: Answered) -> bool:
    return answer.result in ("conflict", "failed")


def _question_lines(question: Question) -> list[Line]:
    lines = block(question.text, "bold", first="  ")
    if question.url:
        lines += block(question.url, "cyan", first="  Visit ")
    for field in question.fields:
        name = f" [{field.name}]" * (field.name != field.title)
        lines += block(": ".join(filter(None, (field.title + name, field.description))), first="  ")
        for number, choice in enumerate(field.choices, 1):
            about = " ".join(choice.description.split())
            lines.append([("cyan", f"    {number}. "), ("", choice.title), ("dim", about and f"  {about}")])
    return lines


def _plan_lines(plan: str) -> list[Line]:
    prose = Prose()
    return [
        [("dim", "  │ "), *line]
        for row in plan.strip().splitlines()
        for line in prose.lines(row, PLAN_COLUMNS)
    ]


def _detail_notes(detail: PendingDetail) -> Iterator[str]:
    if detail.binary:
        yield "It is not a text file, so it is taken whole or not at all."
    if detail.resolution is not None:
        yield f"It no longer waits: {detail.resolution}."
    if detail.disk == "mergeable":
        yield "The file has changed on disk since. Accepting keeps those changes too."
    elif detail.disk == "conflict":
        yield f"It conflicts with the file on disk: {detail.conflict}"


def _name_padding(padding: re.Match[str]) -> str:
    name = f"<{len(padding[0]):,} blank characters>"
    return f"\n{name}\n" if "\n" in padding[0] else f" {name} "


def _mark_difference(text: str, other: str, style: str) -> Line:
    """Pick out the middle of a line, where it differs from its counterpart and the rest is mostly alike."""
    if not other or len(text) > MARKED_LINE_CHARS:
        return plain(text, style)
    start = _alike(text, other)
    end = len(text) - _alike(text[start:][::-1], other[start:][::-1])
    if (end - start) * 2 > len(text.strip()):
        return plain(text, style)
    return [(style, text[:start]), (f"{style} reverse", text[start:end]), (style, text[end:])]


def _alike(one: str, other: str) -> int:
    """How many characters they share at the start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
