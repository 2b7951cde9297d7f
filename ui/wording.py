"""Phrases that the terminal and the editors share."""

from collections.abc import Iterable
from typing import Any, TypeGuard

from stagedoor.protocol.shapes import DraftInfo, Group, Pending, Tally
from stagedoor.protocol.text import shorten

CALL_CHARS = 200
# Operations that are themselves a person's decision, and so have no approval.
DECISIONS = ("accept", "apply", "redo")
_SUBJECT_ARGS = ("title", "pattern", "glob", "path", "file_path", "paths", "command", "task", "job")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_line(command: str) -> str:
    return " ⏎ ".join(filter(None, (line.strip(" \t") for line in command.split("\n"))))


def first_line(markdown: str) -> str:
    return shorten(markdown.strip().partition("\n")[0].lstrip("# "), CALL_CHARS)


def describe_call(tool: str, args: dict[str, Any]) -> str:
    if tool == "plan" and "plan" in args:
        return f"plan {first_line(str(args['plan']))}"
    if tool == "run_shell" and "command" in args:
        return shorten(f"$ {one_line(str(args['command']))}", CALL_CHARS)
    named = [value for key in _SUBJECT_ARGS if isinstance(value := args.get(key), str)]
    return shorten(" ".join([tool, *named]).replace("\n", " ⏎ "), CALL_CHARS)


def kind_of(pending: Pending) -> str:
    """Either half of a move is the rename."""
    if pending.host:
        return "host"
    if pending.question or pending.plan:
        return "question" if pending.question else "plan"
    return "rename" if pending.moved_from or pending.moved_to else pending.kind


def subject(pending: Pending) -> str:
    """On one line."""
    if pending.moved_from or pending.moved_to:
        return f"{pending.moved_from or pending.path} → {pending.moved_to or pending.path}"
    if pending.question or pending.plan:
        return first_line(pending.question.text if pending.question else pending.plan or "")
    return pending.path or pending.host or one_line(pending.command or "")


def shared_group(pending: Pending) -> Group | None:
    """Its group, unless it is alone there."""
    return pending.group if pending.group and pending.group.files > 1 else None


def describe_group(group: Group) -> str:
    by = f" by `{shorten(one_line(group.command), CALL_CHARS)}`" if group.command else ""
    return f"{counted(group.files, 'file')} changed{by}" + f" (exit {group.exit_code})" * bool(
        group.exit_code
    )


def describe_tally(tally: Tally) -> str:
    fates = {
        "unchanged": tally.unchanged,
        "rejected": tally.rejected,
        "in conflict": tally.conflicts,
        "failed": tally.failed,
        "withdrawn": tally.withdrawn,
    }
    rest = "".join(f", {count:,} {fate}" for fate, count in fates.items() if count)
    return f"applied {tally.applied:,} of {counted(tally.files, 'file')}{rest}"


def decisions(waiting: Iterable[Pending]) -> list[Pending]:
    """Without the delete of each move, which the answer to its create decides."""
    return [pending for pending in waiting if not pending.moved_to]


def has_work(draft: DraftInfo | None) -> TypeGuard[DraftInfo]:
    return draft is not None and bool(draft.files or draft.commits)


def describe_draft(draft: DraftInfo) -> str:
    parts = [f"{counted(draft.files, 'file')} +{draft.added} -{draft.removed}"] * bool(draft.files)
    parts += [counted(draft.commits, "commit")] * bool(draft.commits)
    parts += [counted(draft.conflicts, "conflict")] * bool(draft.conflicts)
    return ", ".join(parts) or "nothing"
