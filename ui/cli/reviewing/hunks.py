"""Deciding one file, hunk by hunk."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stagedoor.protocol.shapes import Hunk
from stagedoor.protocol.text import shorten, visible
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.printing import Line, plain
from stagedoor.ui.cli.reviewing.dialogue import Dialogue, Quit, choose
from stagedoor.ui.cli.reviewing.scratch_file import ScratchFile
from stagedoor.ui.wording import counted

MARKERS = ("<<<<<<< on disk", "=======", ">>>>>>> proposed")
HIDDEN_LINES = 10
HIDDEN_LINE_CHARS = 200


@dataclass(frozen=True, kw_only=True)
class Proposal:
    question: str  # where it is taken whole
    path: str
    hunks: list[Hunk]
    new_text: str
    divisible: bool  # it takes `hunks` and `text`
    clashes: Sequence[int] = ()
    against_disk: "Proposal | None" = None  # what the editor gets while a hunk that clashes is kept
    more_choices: dict[str, str] = field(default_factory=dict)  # each keeps the rest


@dataclass(frozen=True, kw_only=True)
class Decision:
    keep: bool
    hunks: list[int] | None = None
    whole: bool = False  # nothing is dropped or edited
    text: str | None = None
    against_disk: bool = False  # what `text` was made from
    key: str = ""  # one of `more_choices`


def merged_text(proposal: Proposal, dropped: set[int]) -> str:
    """The proposal without some of its hunks."""
    lines = diffs.split_lines(proposal.new_text)
    for hunk in reversed(proposal.hunks):
        if hunk.index in dropped:
            lines[hunk.new_start - 1 : hunk.new_start - 1 + hunk.new_count] = [hunk.old_text]
    return "".join(lines)


def both_sides(proposal: Proposal) -> str:
    """The proposal, with what the disk has beside each hunk that clashes."""
    lines = diffs.split_lines(proposal.new_text)
    ending = "\r\n" if "\r\n" in proposal.new_text else "\n"
    for hunk in reversed(proposal.hunks):
        if hunk.index in proposal.clashes:
            parts = (MARKERS[0], hunk.old_text, MARKERS[1], hunk.new_text, MARKERS[2])
            whole = [part if part.endswith("\n") else part + ending for part in parts if part]
            lines[hunk.new_start - 1 : hunk.new_start - 1 + hunk.new_count] = whole
    return "".join(lines)


class HunkWalk:
    """Use with `with`. Edited text stays on disk afterwards, unless `landed` was set."""

    def __init__(self, dialogue: Dialogue) -> None:
        self.note: str | None = None
        self.landed = False
        self._dialogue = dialogue
        self._edited: list[ScratchFile] = []

    def __enter__(self) -> "HunkWalk":
        return self

    def __exit__(self, *_: object) -> None:
        for scratch in self._edited:
            self._put_away(scratch, landed=self.landed)

    async def decide(self, proposal: Proposal) -> Decision | None:
        """None if the person skips it."""
        steps = max(1, len(proposal.hunks)) if proposal.divisible else 1
        kept: list[bool] = []  # one for each hunk decided so far
        shown, key = None, ""
        while (step := len(kept)) < steps:
            if step != shown:
                hunks = proposal.hunks[step : step + 1] if proposal.divisible else proposal.hunks
                self._dialogue.say(diffs.marked_hunk_lines(hunks, proposal.clashes))
                shown = step
            question = f"({step + 1}/{steps}) Keep this hunk" if steps > 1 else proposal.question
            match key := await choose(self._dialogue, question, _choices(proposal, step, steps)):
                case "y" | "n":
                    kept.append(key == "y")
                case "k":
                    kept.pop()
                case "m":
                    self.note = (await self._dialogue.ask("Note for the agent:")).strip() or None
                case "e":
                    if edited := await self._amend(proposal, kept):
                        return edited
                case "s":
                    return None
                case "q":
                    raise Quit
                case _:
                    kept += [key != "d"] * (steps - step)
        # What clashes lands only by named hunks. Those that nobody saw may undo the person's own edit.
        each_seen = key == "y" and proposal.divisible and proposal.hunks
        named = any(kept) and (not all(kept) or each_seen)
        indexes = [index for index, keep in enumerate(kept) if keep] if named else None
        return Decision(keep=any(kept), hunks=indexes, whole=all(kept), key=key)

    async def _amend(self, proposal: Proposal, kept: list[bool]) -> Decision | None:
        """None if the person goes back to the hunks."""
        dropped = {index for index, keep in enumerate(kept) if not keep}
        combining = proposal.against_disk if set(proposal.clashes) - dropped else None
        if combining and dropped:
            self._dialogue.say([plain("With both sides of a clash, the editor gets every hunk.", "yellow")])
        start = both_sides(combining) if combining else merged_text(proposal, dropped)
        scratch = ScratchFile(proposal.path, start)
        text = None
        try:
            text = await self._edit(scratch)
        finally:
            if text is None:
                self._put_away(scratch, landed=False)
            else:
                self._edited.append(scratch)
        return None if text is None else Decision(keep=True, text=text, against_disk=bool(combining))

    async def _edit(self, scratch: ScratchFile) -> str | None:
        choices = {"y": "write the file as you left it", "n": "go back to the hunks", "e": "edit it again"}
        while True:
            try:
                await self._dialogue.lend_terminal(scratch.edit)
                text = scratch.read()
            except Failure as failure:
                self._dialogue.say([plain(f"Nothing was answered: {failure}", "red")])
                return None
            self._dialogue.say(_hidden_lines(text))
            if MARKERS[0] in text or MARKERS[2] in text:
                self._dialogue.say([plain("The text still has the markers of a clash.", "bold red")])
            if (key := await choose(self._dialogue, "Accept the edited text", choices)) != "e":
                return text if key == "y" else None

    def _put_away(self, scratch: ScratchFile, *, landed: bool) -> None:
        if landed or not scratch.changed():
            scratch.discard()
        else:
            self._dialogue.say([plain(f"Your edited text is kept in {scratch.path}", "yellow")])


def _choices(proposal: Proposal, step: int, steps: int) -> dict[str, str]:
    choices = {"y": "accept it", "n": "reject it"}
    if steps > 1:
        choices = {"y": "keep this hunk", "n": "drop this hunk"}
        choices |= {"a": "keep this hunk and the file's later ones", "d": "drop them all"}
    if step:
        choices["k"] = "go back one hunk"
    if proposal.divisible:
        choices["e"] = "edit the file as it would be, less the hunks dropped so far"
    if proposal.divisible and proposal.against_disk:
        choices["e"] = "edit the file, with both sides of each clash"
    leaving = {"s": "skip it; it goes on waiting", "q": "quit; it goes on waiting"}
    return choices | proposal.more_choices | {"m": "add a note for the agent"} | leaving


def _hidden_lines(text: str) -> list[Line]:
    """An editor does not show these, and the walk may not have reached their hunks."""
    rows = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    found = [(number, row) for number, row in enumerate(rows, 1) if visible(row) != row]
    if not found:
        return []
    warning = plain(f"Invisible characters are on {counted(len(found), 'line')} of the text:", "yellow")
    return [
        warning,
        *(plain(f"  {number}: {shorten(row, HIDDEN_LINE_CHARS)}") for number, row in found[:HIDDEN_LINES]),
    ]
