"""Runs the user's command when something waits or a turn ends. The details are data, never shell text."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import trio
from msgspec import Struct, json

from stagedoor.actors.journal.rows import Entry
from stagedoor.protocol.events import OpEnded, PendingAdded
from stagedoor.protocol.shapes import DraftInfo
from stagedoor.protocol.text import shorten, visible
from stagedoor.runtime.actor import Actor, Mailbox
from stagedoor.runtime.sandbox.processes import Launch, Processes

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30
_WAITING_NOTICES = 256
_DETAIL_CHARS = 300


class Notice(Struct, frozen=True, kw_only=True, omit_defaults=True):
    event: Literal["waiting", "turn_ended"]
    chat: str
    title: str
    workspace: str
    summary: str
    pending: str | None = None
    status: str | None = None
    draft: DraftInfo | None = None  # where it is ready for review


def notices_of(entry: Entry) -> Iterator[Notice]:
    row = entry.chat
    about: dict[str, Any] = {"chat": row.id, "title": row.title, "workspace": row.workspace}
    # A turn ends in a chat's first step only in the transcript that a fork has copied.
    tells_turns = row.parent is None and row.seq != len(entry.step.events)
    for event in entry.step.events:
        if isinstance(event, PendingAdded) and event.pending.chat == row.id:
            pending = event.pending
            kind = "question" if pending.question else "plan" if pending.plan else pending.kind
            summary = _line(f"Waiting: {kind} {pending.path or pending.command}")
            yield Notice(event="waiting", summary=summary, pending=pending.id, **about)
        elif isinstance(event, OpEnded) and tells_turns and entry.step.ops[event.op].tool == "turn":
            status, draft = event.outcome.status, row.draft if row.is_ready else None
            ready = f", ready for review ({_counts(draft)})" if draft else ""
            summary = _line(f"Turn ended ({status}){ready}: {event.outcome.text}")
            yield Notice(event="turn_ended", summary=summary, status=status, draft=draft, **about)


def _counts(draft: DraftInfo) -> str:
    counts = {"file": draft.files, "commit": draft.commits, "conflict": draft.conflicts}
    parts = [f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items() if count]
    return ", ".join(parts + [f"+{draft.added} -{draft.removed}"] * bool(draft.files))


def _line(text: str) -> str:
    return visible(" ".join(shorten(text, _DETAIL_CHARS).split()))


class Notifier(Actor[Notice]):
    """One command at a time. While it runs, a chat's further notices of one kind become the newest."""

    def __init__(
        self,
        mailbox: Mailbox[Notice],
        command: Sequence[str],
        environment: Mapping[str, str],
        processes: Processes,
    ) -> None:
        super().__init__(mailbox)
        self._command = command
        self._environment = environment
        self._processes = processes
        self._waiting: dict[tuple[str, str], Notice] = {}
        self._running = False

    def receive(self, notice: Notice) -> None:
        self._waiting[notice.chat, notice.event] = notice
        if len(self._waiting) > _WAITING_NOTICES:
            del self._waiting[next(iter(self._waiting))]
        if not self._running:
            self._running = True
            self.nursery.start_soon(self._work)

    async def _work(self) -> None:
        while self._waiting:
            try:
                with trio.fail_after(_TIMEOUT_SECONDS):
                    await self._notify(self._waiting.pop(next(iter(self._waiting))))
            except (OSError, trio.TooSlowError) as error:
                log.warning("the notify command failed: %s", str(error) or "it timed out")
        self._running = False

    async def _notify(self, notice: Notice) -> None:
        variables = {
            "STAGEDOOR_EVENT": notice.event,
            "STAGEDOOR_CHAT": notice.chat,
            "STAGEDOOR_TITLE": _line(notice.title),
            "STAGEDOOR_SUMMARY": notice.summary,
        }
        launch = Launch(self._command, os.sep, {**self._environment, **variables})
        async with self._processes.spawn(launch, stdin=True) as tree, trio.open_nursery() as nursery:
            nursery.start_soon(_discard, tree.stdout)
            nursery.start_soon(_discard, tree.stderr)
            if tree.stdin:
                with suppress(trio.BrokenResourceError):
                    await tree.stdin.send_all(json.encode(notice) + b"\n")
                await tree.stdin.aclose()
            ending = await tree.wait()
            nursery.cancel_scope.cancel()
        if ending.code != 0:
            log.warning("the notify command ended with %s", ending.code or f"signal {ending.signal}")


async def _discard(stream: trio.abc.ReceiveStream) -> None:
    async for _ in stream:
        pass
