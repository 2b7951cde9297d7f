"""Deciding a draft file by file. What is kept lands as one accept, at the end."""

from contextlib import suppress
from dataclasses import replace

from stagedoor.protocol.commands.drafts import (
    DraftAccept,
    DraftDetail,
    DraftDiscard,
    DraftFile,
    DraftFileGet,
    DraftPage,
    FileChoice,
)
from stagedoor.ui.cli import diffs, draft_lines
from stagedoor.ui.cli.lookup import read_draft
from stagedoor.ui.cli.printing import plain
from stagedoor.ui.cli.reviewing.dialogue import Dialogue, Quit, choose
from stagedoor.ui.cli.reviewing.hunks import Decision, HunkWalk, Proposal
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import counted

_STALE = "The draft has changed since it was shown, so nothing was done. Review it again."


async def review_draft(client: Client, dialogue: Dialogue, chat: str, place: str) -> bool:
    """False if the accept did not land. On `Quit`, what was decided so far is still offered."""
    try:
        draft = await read_draft(client, chat)
        summary = list(draft_lines.summary(draft)) or [plain("The folder has all of it by now.")]
        dialogue.say([[], plain(place, "dim"), *summary])
        if draft.commits:
            dialogue.say([plain(f"To keep the commits: stagedoor draft branch {chat} NAME", "dim")])
        with HunkWalk(dialogue) as walk:
            return await _DraftWalk(client, dialogue, chat, draft, walk).run()
    except RpcError as error:
        if error.code not in ("stale_draft", "unknown_file", "unknown_chat", "draft_failed", "chat_busy"):
            raise
        dialogue.say([plain(_STALE if error.code in ("stale_draft", "unknown_file") else str(error), "red")])
        return False


class _DraftWalk:
    def __init__(
        self, client: Client, dialogue: Dialogue, chat: str, draft: DraftPage, walk: HunkWalk
    ) -> None:
        self._client = client
        self._dialogue = dialogue
        self._chat = chat
        self._draft = draft
        self._walk = walk
        self._decided: list[tuple[DraftFile, Decision]] = []
        self._taken: list[str] = []

    async def run(self) -> bool:
        try:
            await self._decide()
        except Quit:
            with suppress(Quit):
                await self._settle()
            raise
        return await self._settle()

    async def _decide(self) -> None:
        for number, file in enumerate(self._draft.files, 1):
            detail = await self._client.call(DraftFileGet(chat=self._chat, path=file.path))
            count = plain(f"File {number} of {len(self._draft.files)}", "dim")
            self._dialogue.say([[], count, *draft_lines.headline(detail.file)])
            if decision := await self._walk.decide(_proposal(detail)):
                self._decided.append((file, decision))
        for output in self._draft.ignored:
            self._dialogue.say([[], *draft_lines.ignored(output)])
            choices = {"y": "copy it to the real folder", "n": "leave it in the draft", "q": "quit"}
            match await choose(self._dialogue, "Take this ignored output", choices):
                case "y":
                    self._taken.append(output.path)
                case "q":
                    raise Quit

    async def _settle(self) -> bool:
        kept = [
            FileChoice(path=file.path, hunks=it.hunks, text=it.text) for file, it in self._decided if it.keep
        ]
        if kept or self._taken:
            what = draft_lines.chosen(len(kept), self._taken)
            self._dialogue.say([[], *draft_lines.switched(self._draft)])
            if await choose(self._dialogue, f"Accept {what}", {"y": "land them", "n": "land nothing"}) == "n":
                return True
            # The version is that of the list, which was read before any of the hunks.
            accept = DraftAccept(
                chat=self._chat,
                version=self._draft.version,
                files=kept,
                ignored=self._taken,
                note=self._walk.note,
            )
            accepted = await self._client.call(accept)
            self._dialogue.say(draft_lines.accepted(accepted, what))
            if accepted.result != "applied":
                return False
            self._walk.landed, self._walk.note = True, None
        await self._discard_dropped()
        return True

    async def _discard_dropped(self) -> None:
        """What is left of a decided file is just what was dropped, unless it has changed since."""
        seen = {(file.path, file.revision) for file, it in self._decided if not it.whole}
        if not seen:
            return
        now = await read_draft(self._client, self._chat)
        if files := [FileChoice(path=file.path) for file in now.files if (file.path, file.revision) in seen]:
            what = counted(len(files), "file")
            choices = {"y": "it is gone for good, and the agent is told", "n": "leave it in the draft"}
            if await choose(self._dialogue, f"Discard what you dropped of {what}", choices) == "y":
                discard = DraftDiscard(
                    chat=self._chat, version=now.version, files=files, note=self._walk.note
                )
                await self._client.call(discard)
                self._dialogue.say([[("yellow", "discarded"), ("", f" the rest of {what}")]])


def _proposal(detail: DraftDetail) -> Proposal:
    file = detail.file
    proposal = Proposal(
        question=diffs.QUESTIONS[file.kind],
        path=file.path,
        hunks=detail.hunks,
        new_text=detail.new_text,
        divisible=file.kind != "delete" and not file.whole and bool(detail.hunks),
        clashes=detail.clashes,
    )
    return replace(proposal, against_disk=proposal)  # a draft's diff always is
