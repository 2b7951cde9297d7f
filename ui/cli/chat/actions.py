"""What a sent line does: a message, or a slash command."""

import os
import re
import shlex
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

from stagedoor.protocol.commands import conversation as talk
from stagedoor.protocol.commands.chats import ChatRename, ChatSetMode
from stagedoor.protocol.commands.drafts import DraftPatch
from stagedoor.protocol.commands.operations import JobList, JobRead, JobStop
from stagedoor.protocol.commands.review import (
    ChangeRedo,
    ChangeUndo,
    PendingGet,
    PendingList,
    PendingResolve,
    PendingResolveAll,
)
from stagedoor.protocol.shapes import Action, Message, Mode, Pending
from stagedoor.ui.cli import diffs, draft_lines
from stagedoor.ui.cli.chat import slash
from stagedoor.ui.cli.chat.options import set_option
from stagedoor.ui.cli.chat.screen import Screen
from stagedoor.ui.cli.chat.state import ChatState
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import by_prefix, read_draft
from stagedoor.ui.cli.printing import block, plain
from stagedoor.ui.cli.reviewing.approval import review_approval
from stagedoor.ui.cli.reviewing.dialogue import Quit
from stagedoor.ui.cli.reviewing.draft import review_draft
from stagedoor.ui.cli.transcript import tail_lines
from stagedoor.ui.cli.undo import Toggle, pick, toggle
from stagedoor.ui.cli.uploads import upload
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import decisions, has_work, subject


@dataclass(frozen=True)
class Typed:
    """A line, with what the screen offered when its first key was typed: it can mean nothing newer."""

    text: str
    pending: list[Pending]
    queue: list[Message]
    replaces: str | None = None  # a queued message


class Actions:
    def __init__(self, client: Client, state: ChatState, screen: Screen) -> None:
        self.attachments: list[talk.Attach] = []
        self.editing: str | None = None  # the queued message that the composer's text will replace
        self._client = client
        self._state = state
        self._chat = state.info.chat
        self._screen = screen

    async def perform(self, typed: Typed) -> None:
        if typed.replaces is not None:
            await self._client.call(talk.QueueEdit(chat=self._chat, id=typed.replaces, text=typed.text))
        elif command := slash.parse(typed.text):
            action: Callable[[str, Typed], Awaitable[None]] = getattr(self, f"_{command[0]}")
            await action(command[1], typed)
        elif typed.text.partition(" ")[0] in [f"/{name}" for name in self._state.shortcuts]:
            await self._set(typed.text.removeprefix("/").strip(), typed)
        else:
            send = talk.InputSend(
                chat=self._chat,
                text=typed.text,
                attachments=self.attachments,
                id=uuid.uuid4().hex,
                in_draft=self._state.info.draft is not None,
            )
            await self._client.call(send)
            self.attachments = []

    async def _review(self, rest: str, typed: Typed) -> None:
        seen: set[str] = set()
        with self._screen.dialogue(), suppress(Quit):
            while fresh := [
                pending
                for pending in decisions((await self._client.call(PendingList(chat=self._chat))).pending)
                if pending.id not in seen
            ]:
                seen.add(fresh[0].id)
                self._screen.release()
                await review_approval(self._client, self._screen, fresh[0], f"── review · {len(fresh)} to go")
            if not seen and has_work(self._state.info.draft):
                seen.add(self._chat)
                await review_draft(self._client, self._screen, self._chat, "── review · the draft")
        if not seen:
            raise Failure("nothing waits")

    async def _accept(self, rest: str, typed: Typed) -> None:
        if rest != "all" and (asked := _oldest(typed).question) and asked.fields:
            raise Failure("what waits is a question: Ctrl-O or /review answers it")
        word, _, note = rest.partition(" ")
        if word[:1].isdigit():
            if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", word) or note.lstrip()[:1].isdigit():
                raise Failure("name hunks as in /accept 0,2")
            hunks = sorted({int(index) for index in word.split(",")})
            await self._answer(_oldest(typed), "accept", note=note or None, hunks=hunks)
        else:
            await self._answer_some("accept", rest, typed)

    async def _reject(self, rest: str, typed: Typed) -> None:
        await self._answer_some("reject", rest, typed)

    async def _always(self, rest: str, typed: Typed) -> None:
        pending = _oldest(typed)
        if not pending.suggested_rules:
            raise Failure("no rule can be made from what waits")
        await self._answer(pending, "accept", always=True, note=rest or None)
        self._screen.say(plain(f"  always allowed: {rule}", "dim") for rule in pending.suggested_rules)

    async def _trust(self, rest: str, typed: Typed) -> None:
        if _oldest(typed).turn is None:
            raise Failure("what waits is not a write of an agent's turn")
        await self._answer(_oldest(typed), "accept", trust_turn=True, note=rest or None)

    async def _answer_some(self, action: Action, rest: str, typed: Typed) -> None:
        # Only a bare word means all: in "/accept all good" it begins a note.
        if rest != "all":
            return await self._answer(_oldest(typed), action, note=rest or None)
        _oldest(typed)
        subjects = {pending.id: subject(pending) for pending in typed.pending}
        groups = set()
        for pending in (each for each in typed.pending if action == "reject" or not each.question):
            if not (pending.group and pending.group.command):
                with suppress(_Gone):
                    await self._answer(pending, action)
            elif (pending.chat, pending.op) not in groups:
                groups.add((pending.chat, pending.op))
                whole = PendingResolveAll(chat=pending.chat, action=action, op=pending.op, keep_waiting=True)
                for answer in (await self._client.call(whole)).results:
                    self._screen.answered(answer, subjects.get(answer.id, "a file"))

    async def _answer(self, pending: Pending, action: Action, **more: Any) -> None:
        resolve = PendingResolve(chat=pending.chat, id=pending.id, action=action, keep_waiting=True, **more)
        try:
            answer = await self._client.call(resolve)
        except RpcError as error:
            if error.code != "unknown_pending":
                raise
            raise _Gone(f"{subject(pending)} no longer waits, so nothing was answered") from error
        self._screen.answered(answer, subject(pending))

    async def _show(self, rest: str, typed: Typed) -> None:
        pending = by_prefix(rest, {it.id: it for it in typed.pending}, "approval") if rest else _oldest(typed)
        detail = await self._client.call(PendingGet(chat=pending.chat, id=pending.id))
        self._screen.say(diffs.approval_lines(detail))

    async def _diff(self, rest: str, typed: Typed) -> None:
        draft = await read_draft(self._client, self._chat)
        self._screen.say([*draft_lines.summary(draft)] or [plain("The draft is empty.", "dim")])
        if draft.files:
            patch = (await self._client.call(DraftPatch(chat=self._chat))).patch
            self._screen.say(diffs.patch_lines(patch.decode(errors="backslashreplace")))

    async def _real(self, rest: str, typed: Typed) -> None:
        if not rest:
            raise Failure("give a command: /real COMMAND")
        await self._client.call(
            talk.InputSend(chat=self._chat, text=rest.removeprefix("$ "), route="shell", id=uuid.uuid4().hex)
        )

    async def _undo(self, rest: str, typed: Typed) -> None:
        await self._toggle(ChangeUndo, "undo", rest)

    async def _redo(self, rest: str, typed: Typed) -> None:
        await self._toggle(ChangeRedo, "redo", rest)

    async def _toggle(self, kind: type[Toggle], name: str, scope: str) -> None:
        if scope not in ("", "group", "turn"):
            raise Failure(f"/{name} takes only group or turn; `stagedoor {name}` can pick a change")
        _, problems = await toggle(self._client, await pick(self._client, kind, {self._chat: 0}, None, scope))
        if problems:
            raise Failure("; ".join(problems))

    async def _queue(self, rest: str, typed: Typed) -> None:
        if rest:
            raise Failure('to queue a message, begin it with "> "')
        queue = (await self._client.call(talk.QueueList(chat=self._chat))).queue
        lines = [line for number, it in enumerate(queue, 1) for line in block(it.text, first=f"{number}. ")]
        self._screen.say(lines or [plain("The queue is empty.", "dim")])

    async def _edit(self, rest: str, typed: Typed) -> None:
        number, _, text = rest.partition(" ")
        entry = _entry(number, typed)
        if text:
            await self._client.call(talk.QueueEdit(chat=self._chat, id=entry, text=text))
            return
        queue = (await self._client.call(talk.QueueList(chat=self._chat))).queue
        if (whole := next((message.text for message in queue if message.id == entry), None)) is None:
            raise Failure("that message has left the queue")
        if self._screen.typing:
            raise Failure("the composer is not empty")
        self.editing = entry
        self._screen.set_typing(whole)

    async def _drop(self, rest: str, typed: Typed) -> None:
        await self._client.call(talk.QueueRemove(chat=self._chat, id=_entry(rest, typed)))

    async def _now(self, rest: str, typed: Typed) -> None:
        await self._client.call(talk.QueuePromote(chat=self._chat, id=_entry(rest, typed)))

    async def _resume(self, rest: str, typed: Typed) -> None:
        await self._client.call(talk.QueueResume(chat=self._chat))

    async def _attach(self, rest: str, typed: Typed) -> None:
        if not rest:
            raise Failure("name a file: /attach PATH")
        limits = self._client.server.limits
        if len(self.attachments) >= limits.attachments_per_message:
            raise Failure(f"a message takes at most {limits.attachments_per_message} files")
        if not os.path.lexists(os.path.expanduser(rest)):
            with suppress(ValueError):
                (rest,) = shlex.split(rest)  # as a terminal quotes a dropped file
        self.attachments.append(upload(Path(os.path.expanduser(rest)), limits))

    async def _detach(self, rest: str, typed: Typed) -> None:
        self.attachments = []

    async def _jobs(self, rest: str, typed: Typed) -> None:
        jobs = {job.job: job for job in (await self._client.call(JobList(chat=self._chat))).jobs}
        match rest.split():
            case []:
                lines = [
                    [("cyan", job.job), ("", "  ".join(["", job.command, *(it.url for it in job.ports)]))]
                    for job in jobs.values()
                ]
                self._screen.say(lines or [plain("No job runs.", "dim")])
            case ["stop", prefix]:
                await self._client.call(JobStop(chat=self._chat, job=by_prefix(prefix, jobs, "job").job))
            case [prefix]:
                output = await self._client.call(
                    JobRead(chat=self._chat, job=by_prefix(prefix, jobs, "job").job)
                )
                lines = tail_lines("its output", output.latest)
                self._screen.say(lines or [plain("It has printed nothing.", "dim")])
            case _:
                raise Failure("give /jobs, /jobs ID or /jobs stop ID")

    async def _mode(self, rest: str, typed: Typed) -> None:
        if rest not in get_args(Mode):
            raise Failure(f"the mode is one of {', '.join(get_args(Mode))}")
        await self._client.call(ChatSetMode(chat=self._chat, mode=cast(Mode, rest)))

    async def _set(self, rest: str, typed: Typed) -> None:
        self._screen.say(await set_option(self._client, self._chat, rest))

    async def _title(self, rest: str, typed: Typed) -> None:
        if not rest:
            raise Failure("give a title: /title TEXT")
        await self._client.call(ChatRename(chat=self._chat, title=rest))

    async def _help(self, rest: str, typed: Typed) -> None:
        self._screen.say(slash.help_lines(self._state.agent_commands))


class _Gone(Failure):
    pass


def _oldest(typed: Typed) -> Pending:
    if not typed.pending:
        raise Failure(
            "nothing waited when you began to type, so nothing was answered; /review answers a draft"
        )
    return typed.pending[0]


def _entry(number: str, typed: Typed) -> str:
    entries = {str(position): message.id for position, message in enumerate(typed.queue, 1)}
    if number not in entries:
        raise Failure(
            f"give a number from the queue, 1 to {len(entries)}" if entries else "the queue is empty"
        )
    return entries[number]
