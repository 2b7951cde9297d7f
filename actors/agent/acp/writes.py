"""Putting what an agent wrote in its view before a person, and bringing the view in line afterwards."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from stagedoor.actors.agent.acp.call import Call
from stagedoor.actors.agent.acp.calls import Calls
from stagedoor.actors.agent.acp.process import AgentProcess
from stagedoor.actors.agent.acp.schema import CallUpdate
from stagedoor.actors.agent.acp.unheard import Unheard
from stagedoor.actors.agent.host import Report
from stagedoor.actors.change import Change
from stagedoor.actors.draft.interface import Collected, View
from stagedoor.actors.workspace.changes import Refusal


class _Share:
    """One call's part of what was collected."""

    def __init__(self, view: View, collected: Collected) -> None:
        self._view = view
        self._collected = collected

    async def collect(self) -> Collected:
        return self._collected

    async def change(self, path: str) -> Change | None:
        return await self._view.change(path)


def _part(collected: Collected, paths: list[str], *, is_last: bool) -> Collected:
    mine = set(paths)
    return Collected(
        paths,
        kept=collected.kept if is_last else [],
        moves={new: old for new, old in collected.moves.items() if new in mine and old in mine},
        cautions={path: why for path, why in collected.cautions.items() if path in mine},
        notes=collected.notes if is_last else [],
        remarks=collected.remarks if is_last else [],
        changed=collected.changed if is_last else "",
    )


class Writes:
    """An agent does not wait for a review. But whatever it asks next does, so it acts on decided files."""

    def __init__(self, process: AgentProcess, calls: Calls, unheard: Unheard) -> None:
        self.closed = False  # nothing more is offered
        self.prompt_is_over = False
        self.overruled: list[str] = []  # paths that did not land as they were written, in order
        self._process = process
        self._view = process.view
        self._calls = calls
        self._unheard = unheard
        self._turns = trio.StrictFIFOLock()

    @property
    def takes_requests(self) -> bool:
        return not (self.closed or self.prompt_is_over)

    @asynccontextmanager
    async def cleared(self) -> AsyncIterator[None]:
        """Wait until all that ended calls wrote is decided, and let no other review begin."""
        async with self._turns:
            while self._calls.written and not self._calls.someone_writes and not self.closed:
                await self._review(self._take_written())
            yield

    async def catch_up(self) -> None:
        async with self.cleared():
            pass

    async def refresh(self, decided: list[str] | None = None) -> None:
        if self._view:
            try:
                await self._view.refresh(decided or ())
            except Refusal as refusal:
                self._lose_view(refusal)

    async def sweep(self) -> None:
        """After a prompt: offer whatever is left, whoever wrote it."""
        async with self._turns:
            if not self.closed:
                await self._review(self._take_written())

    async def discard(self) -> list[str]:
        """Drop what was not offered, and name it."""
        async with self._turns:
            paths = []
            if self._view:
                with suppress(Refusal):
                    paths = (await self._view.collect()).paths
            if paths:
                await self.refresh(paths)
            return paths

    def note(self, report: Report, *, told: bool = False) -> None:
        """With `told`, the agent has it in an answer already."""
        if report.merged or any(status != "ok" for status in report.statuses):
            self.overruled += report.decided
        # After a bare rejection the person has the word. Else the agent must not end as if all had landed.
        must_hear = bool(report.notes) or not {"conflict", "failed"}.isdisjoint(report.statuses)
        if report.surprises:
            self._unheard.add_news("\n".join(report.surprises), urgent=must_hear and not told)

    def _lose_view(self, refusal: Refusal) -> None:
        """An agent whose view cannot follow the disk would undo people's work, so it is stopped."""
        self._process.kill(refusal.code, f"lost its view of the workspace ({refusal.text})")

    def _take_written(self) -> list[Call]:
        calls, self._calls.written = self._calls.written, []
        return calls

    async def _review(self, calls: list[Call]) -> None:
        view, collected = self._view, Collected([])
        if view:
            try:
                edited = [path for call in calls if call.kind != "execute" for path in call.paths]
                collected = await view.collect(edited)
            except Refusal as refusal:
                self._lose_view(refusal)
                for call in calls:
                    self._calls.conclude(call, ("failed", f"Nothing that it wrote landed: {refusal.text}"))
                return
        for note in (*collected.notes, *collected.remarks):
            self._unheard.add_once(note)
        shares = self._share_out(calls, collected.paths)
        async with trio.open_nursery() as nursery:
            for call, paths in shares.items():
                share = _part(collected, paths, is_last=call is next(reversed(shares)))
                if view and (paths or share.notes or share.remarks or share.changed):
                    nursery.start_soon(self._offer, call, _Share(view, share))
                else:
                    self._calls.conclude(call)
        if collected.paths:
            await self.refresh(collected.paths)
            await self._unheard.deliver()

    def _share_out(self, calls: list[Call], paths: list[str]) -> dict[Call, list[str]]:
        """A path goes to the last call that named it, or else to the last that named none."""
        shares: dict[Call, list[str]] = {call: [] for call in calls}
        named = {path: call for call in calls if call.kind != "execute" for path in call.paths}
        other = next((call for call in reversed(calls) if call not in named.values()), None)
        for path in paths:
            if path not in named and other is None:
                other = Call("", self._process.root)
                other.merge(CallUpdate(tool_call_id="", name="changes"))
            author = named.get(path) or other
            assert author is not None
            shares.setdefault(author, []).append(path)
        return shares

    async def _offer(self, call: Call, share: _Share) -> None:
        report = await self._calls.op_of(call).review(share)
        call.reports.append(report)
        self.note(report)
        self._calls.conclude(call)
