"""A draft as lines to read."""

from collections.abc import Iterator, Sequence

from stagedoor.protocol.commands.drafts import Accepted, DraftDetail, DraftFile, DraftPage, IgnoredOutput
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.printing import SHORT_ID_CHARS, Line, block, plain
from stagedoor.ui.wording import counted


def summary(draft: DraftPage) -> Iterator[Line]:
    for file in draft.files:
        yield from headline(file)
    for commit in draft.commits:
        yield [
            ("bold magenta", "commit"),
            ("", f" {commit.subject}"),
            ("dim", f"  {commit.id[:SHORT_ID_CHARS]}"),
        ]
    if draft.stashes:
        yield [("bold magenta", "stashes"), ("", f" {draft.stashes}")]
    for name in draft.branches:
        yield [("bold magenta", "branch"), ("", f" {name}"), ("dim", "  not checked out in the draft")]
    for output in draft.ignored:
        yield from ignored(output)
    yield from switched(draft)


def headline(file: DraftFile) -> list[Line]:
    """The change, and all about it that the hunks do not show."""
    name = f"{file.moved_from} → {file.path}" if file.moved_from else file.path
    size = "no diff; taken whole" if file.whole else f"+{file.added} -{file.removed}"
    lines = [[(f"bold {diffs.KIND_STYLES[file.kind]}", file.kind), ("bold", f" {name}"), ("", f"  {size}")]]
    notes = [("red", file.warning)] if file.warning else []
    if file.conflict:
        notes.append(("red", "It clashes with an edit in the real folder."))
    notes += [("yellow", remark) for remark in file.remarks]
    if file.overlaps:
        chats = ", ".join(chat[:SHORT_ID_CHARS] for chat in file.overlaps)
        notes.append(("yellow", f"Other drafts change it too: {chats}"))
    return lines + [line for style, note in notes for line in block(note, style, first="  ! ")]


def file_lines(detail: DraftDetail) -> list[Line]:
    return [*headline(detail.file), *diffs.marked_hunk_lines(detail.hunks, detail.clashes)]


def ignored(output: IgnoredOutput) -> list[Line]:
    size = f"  {counted(output.files, 'file')}, {_size(output.bytes)}"
    lines = [[("bold", "ignored"), ("bold", f" {output.path}"), ("", size)]]
    notes = filter(None, (output.warning, output.advice))
    return lines + [line for note in notes for line in block(note, "yellow", first="  ! ")]


def switched(draft: DraftPage) -> list[Line]:
    return block(draft.switched, "bold yellow", first="! ") if draft.switched else []


def chosen(files: int, ignored: Sequence[str]) -> str:
    return " and ".join([counted(files, "file")] * bool(files or not ignored) + [*ignored])


def accepted(result: Accepted, what: str) -> list[Line]:
    if result.result != "applied":
        return [plain(problem(result), "red")]
    if result.id is None:
        return [plain(f"nothing to write for {what}")]
    return [
        [("green", "applied"), ("", f" {what}"), ("dim", f"  (to take it back: stagedoor undo {result.id})")]
    ]


def problem(result: Accepted) -> str:
    if result.conflicts:
        return f"nothing landed, since the real folder has edits that clash in {', '.join(result.conflicts)}."
    return f"{result.result}, so nothing landed" + (f": {result.text}" if result.text else "")


def _size(size: float) -> str:
    for unit in ("bytes", "KB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"
