"""Deciding one approval hunk by hunk, as `git add -p` does. `review` and `chat` share it."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from stagedoor.protocol.commands.review import Answered, PendingGet, PendingResolve
from stagedoor.protocol.shapes import Action, Pending, PendingDetail
from stagedoor.protocol.text import shorten, visible
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.printing import Line, plain
from stagedoor.ui.cli.scratch_file import ScratchFile
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import counted, subject

HIDDEN_LINES = 10
HIDDEN_LINE_CHARS = 200


class Quit(Exception):
    """The person wants no more questions. The approval at hand goes on waiting."""


class Dialogue(Protocol):
    def say(self, lines: Iterable[Line]) -> None: ...

    async def ask(self, question: str) -> str:
        """One line that was typed after the question appeared. May raise `Quit`."""

    async def lend_terminal(self, job: Callable[[], None]) -> None: ...

    def answered(self, answer: Answered, subject: str) -> None: ...


async def walk(client: Client, dialogue: Dialogue, pending: Pending, place: str) -> bool:
    """Ask about an approval, and send the answer. False if the answer met a conflict or failed."""
    try:
        detail = await client.call(PendingGet(chat=pending.chat, id=pending.id))
        if detail.resolution is not None:
            return True
        dialogue.say([[], plain(place, "dim"), *diffs.headline(detail)])
        return await _Walk(client, dialogue, detail).run()
    except RpcError as error:
        if error.code not in ("unknown_pending", "unknown_chat"):
            raise
        dialogue.say([plain(f"{pending.id} was answered or withdrawn elsewhere meanwhile.", "yellow")])
        return True


def merged_text(detail: PendingDetail, dropped: set[int]) -> str:
    """The proposal without some of its hunks."""
    lines = diffs.split_lines(detail.new_text)
    for hunk in reversed(detail.hunks):
        if hunk.index in dropped:
            lines[hunk.new_start - 1 : hunk.new_start - 1 + hunk.new_count] = [hunk.old_text]
    return "".join(lines)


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


class _Walk:
    def __init__(self, client: Client, dialogue: Dialogue, detail: PendingDetail) -> None:
        self._client = client
        self._dialogue = dialogue
        self._detail = detail
        self._mergeable = detail.kind in ("create", "edit") and not detail.binary
        self._steps = max(1, len(detail.hunks)) if self._mergeable else 1
        self._kept: list[bool] = []  # one for each hunk decided so far
        self._note: str | None = None

    async def run(self) -> bool:
        shown = None
        while (step := len(self._kept)) < self._steps:
            if step != shown:
                hunks = self._detail.hunks[step : step + 1] if self._mergeable else self._detail.hunks
                self._dialogue.say(line for hunk in hunks for line in diffs.hunk_lines(hunk))
                shown = step
            match await self._choose(self._question(), self._choices()):
                case "y" | "n" as key:
                    self._kept.append(key == "y")
                    if len(self._kept) == self._steps:
                        return await self._answer_hunks(each_seen=True)
                case "a" | "d" as key:
                    self._kept += [key == "a"] * (self._steps - step)
                case "k":
                    self._kept.pop()
                case "m":
                    self._note = (await self._dialogue.ask("Note for the agent:")).strip() or None
                case "e" if (landed := await self._amend()) is not None:
                    return landed
                case "t":
                    self._kept += [True] * (self._steps - step)
                    return await self._answer_hunks(trust_turn=True)
                case "w":
                    return await self._answer("accept", always=True)
                case "s":
                    return True
                case "q":
                    raise Quit
        return await self._answer_hunks()

    def _question(self) -> str:
        if self._steps > 1:
            return f"({len(self._kept) + 1}/{self._steps}) Keep this hunk"
        verbs = {"command": "Run this command", "delete": "Delete this file", "create": "Create this file"}
        return verbs.get(self._detail.kind, "Apply this change")

    def _choices(self) -> dict[str, str]:
        choices = {"y": "accept it", "n": "reject it"}
        if self._steps > 1:
            choices = {"y": "keep this hunk", "n": "drop this hunk"}
            choices |= {"a": "keep this hunk and the file's later ones", "d": "drop them all"}
        if self._kept:
            choices["k"] = "go back one hunk"
        if self._mergeable:
            choices["e"] = "edit the file as it would be, less the hunks dropped so far"
        if self._detail.turn is not None:
            choices["t"] = "accept the rest, and let this turn's further writes through"
        if self._detail.suggested_rules:
            choices["w"] = f"run it, and always allow: {', '.join(self._detail.suggested_rules)}"
        return choices | {
            "m": "add a note for the agent",
            "s": "skip it; it goes on waiting",
            "q": "quit; it goes on waiting",
        }

    async def _choose(self, question: str, choices: dict[str, str]) -> str:
        """Only a whole answer counts: "you should not" is no yes."""
        while True:
            typed = (await self._dialogue.ask(f"{question} [{','.join(choices)},?]?")).strip().lower()
            if (key := {"yes": "y", "no": "n"}.get(typed, typed)) in choices:
                return key
            self._dialogue.say([("bold", f"  {key}"), ("", f"  {text}")] for key, text in choices.items())

    async def _amend(self) -> bool | None:
        """None if the person goes back to the hunks. Edited text that did not land stays on disk."""
        text = merged_text(self._detail, {index for index, kept in enumerate(self._kept) if not kept})
        scratch = ScratchFile(self._detail.path or "text", text)
        original, landed = scratch.path.read_bytes(), None
        try:
            landed = await self._edit(scratch)
        finally:
            if landed or not scratch.path.is_file() or scratch.path.read_bytes() == original:
                scratch.discard()
            else:
                self._dialogue.say([plain(f"Your edited text is kept in {scratch.path}", "yellow")])
        return landed

    async def _edit(self, scratch: ScratchFile) -> bool | None:
        choices = {"y": "write the file as you left it", "n": "go back to the hunks", "e": "edit it again"}
        while True:
            try:
                await self._dialogue.lend_terminal(scratch.edit)
                text = scratch.read()
            except Failure as failure:
                self._dialogue.say([plain(f"Nothing was answered: {failure}", "red")])
                return None
            self._dialogue.say(_hidden_lines(text))
            key = await self._choose("Accept the edited text", choices)
            if key != "e":
                return await self._answer("accept", text=text) if key == "y" else None

    async def _answer_hunks(self, *, each_seen: bool = False, **more: Any) -> bool:
        if not any(self._kept):
            return await self._answer("reject")
        kept = [index for index, kept in enumerate(self._kept) if kept]
        # A contested change lands only by named hunks. Those that nobody saw may undo the person's own edit.
        named = not all(self._kept) or (each_seen and self._mergeable and self._detail.hunks)
        return await self._answer("accept", hunks=kept if named else None, **more)

    async def _answer(self, action: Action, **more: Any) -> bool:
        detail = self._detail
        resolve = PendingResolve(chat=detail.chat, id=detail.id, action=action, note=self._note, **more)
        answer = await self._client.call(resolve)
        self._dialogue.answered(answer, subject(detail))
        return not diffs.went_wrong(answer)
