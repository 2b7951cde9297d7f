"""What an editor shows in a message or a tool call. It renders text as Markdown."""

import os
import re

from stagedoor.protocol.shapes import PendingDetail
from stagedoor.protocol.text import visible
from stagedoor.ui.acp.editor import Json

_MARKDOWN = re.compile(r"[\\`*_\[\]<>&~|#]")


def escaped(text: str) -> str:
    """Foreign text in a sentence of ours."""
    return _MARKDOWN.sub(r"\\\g<0>", visible(text))


def prose(markdown: str) -> Json:
    return {"type": "content", "content": {"type": "text", "text": markdown}}


def verbatim(text: str) -> Json:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return prose(f"{fence}\n{visible(text.replace(chr(13) + chr(10), chr(10))).rstrip()}\n{fence}")


def diff(path: str, old: str | None, new: str) -> Json:
    return {"type": "diff", "path": path, "oldText": old, "newText": new}


def landed(path: str, unified: str) -> list[Json]:
    """A unified diff has only its hunks, so each is shown as a diff of its own."""
    shown = []
    for hunk in re.split(r"(?m)^@@ .*\n", unified)[1:]:
        rows = re.findall(r"(?m)^([ +-])(.*\n?)", re.sub(r"\n\\ .*\n?", "\0\n", hunk))
        old, new = ("".join(row for sign, row in rows if sign != other) for other in "+-")
        shown.append(diff(path, old.replace("\0\n", "") or None, new.replace("\0\n", "")))
    return shown


def proposal(detail: PendingDetail, root: str) -> list[Json]:
    """All that a person needs to decide."""
    notes = list(detail.remarks)
    if detail.plan:
        shown = [prose(visible(detail.plan))]
    elif detail.question:
        shown = [prose(escaped(detail.command or "").replace("\n", "  \n"))]
    elif detail.path is None:
        shown = [verbatim(detail.command or "")]
    elif detail.binary:
        shown = []
        notes.append(f"{detail.path} is not a text file.")
    else:
        old = None if detail.kind == "create" else detail.old_text
        shown = [diff(os.path.join(root, detail.path), old, detail.new_text)]
        added = "".join(hunk.new_text for hunk in detail.hunks).replace("\r\n", "\n").removeprefix("\ufeff")
        if visible(added) != added:
            notes.append(f"The new text of {detail.path} has invisible characters. The page spells them out.")
    if detail.disk == "conflict":
        notes.append(f"It conflicts with the file on disk: {detail.conflict}")
    return shown + [prose(escaped(note)) for note in notes]
