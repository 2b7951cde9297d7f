"""One command that may run: from its wait for a slot to the review of what it changed."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio

from stagedoor.actors.agent.host import Report
from stagedoor.actors.chat.review.offers import Offers, Review
from stagedoor.actors.chat.step import Op
from stagedoor.actors.chat.tools.hints import hints
from stagedoor.actors.chat.tools.hosts import Client
from stagedoor.actors.chat.tools.network import behind_gate, has_gate, keep_links
from stagedoor.actors.draft.draft import Role
from stagedoor.actors.draft.interface import View
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.shell.environment import command_launch
from stagedoor.actors.shell.messages import Captured, Finished, Listening, Pause, Reserve, Run, Stop
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.events import OpRunning, Output, PortsChanged
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.shapes import Port
from stagedoor.protocol.text import clean
from stagedoor.protocol.tools import ListDirectory, RunShell
from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.reply import Future, Reply
from stagedoor.runtime.sandbox.processes import Launch

_MOST_KEPT = 100  # paths that an outcome names
_MOST_GATE_NEWS = 20
_DISCARDED = "Whatever it wrote to the workspace was discarded, but for changes to earlier ignored output."


def output_text(output: Captured) -> str:
    parts = [output.stdout, f"[stderr]\n{output.stderr}" if output.stderr else ""]
    return "\n".join(part.rstrip("\n") for part in parts if part) or "[no output]"


class CommandRun:
    """`_run` is its task; the plain methods run in the chat's loop."""

    def __init__(
        self,
        offers: Offers,
        op: Op,
        tool: RunShell,
        access: Access | None,  # None: on the real folder
        *,
        note: str | None,
        on_start: Callable[["CommandRun"], None],
    ) -> None:
        self._offers = offers
        self._ledger = ledger = offers.ledger
        self._ports = ports = offers.ports
        self._drafts = ports.services.drafts if access else None
        self._access = access
        self._gate_news: dict[str, None] = {}
        self._note = note
        self._on_start = on_start
        self._waiting = trio.CancelScope()
        self._review: Review | None = None
        self.op = op  # a background command goes on as its job's operation
        self.tool = tool
        self.key = f"{ledger.row.id}/{ports.services.new_id()}"
        self.finished: Finished | None = None
        self.links: list[Port] = []
        limits = ports.limits
        default_seconds = limits.command_max_seconds if tool.background else limits.command_seconds
        self._seconds = tool.timeout_seconds or default_seconds
        # Asked for here, not in the task, so that a chat's commands get their slots in order.
        self._slot: Future[bool] = Future()
        ports.services.shell.post(
            Reserve(
                key=self.key,
                chat=ledger.row.id,
                taker=ledger.row.taker,
                background=tool.background,
                reply=self._slot.reply,
            )
        )
        op.on_cancel = self._cancel
        ports.spawn(self._run)

    async def _run(self) -> None:
        ports, view = self._ports, None
        ending: Callable[[], None] | None = None
        try:
            view = await self._prepare()
            if await ports.ask(self._begin):
                if view:
                    view.limit(lambda cause: ports.services.shell.post(Stop(self.key)))
                finished = await self._execute(view)
                if view:
                    await self._check_room(view, finished)
                report = None
                review = await ports.ask(partial(self._exited, finished))
                if view and review:
                    report = await review.run(view)
                ending = partial(self._end, finished, report)
        except Refusal as refusal:
            ending = partial(self._refuse, refusal)
        except ActorDied:
            ending = self._lose
        finally:
            ports.services.shell.post(Stop(self.key))
            if view:
                await view.close()
        if ending:
            ports.resume(ending)

    async def _prepare(self) -> View | None:
        limits = self._ports.limits
        with self._waiting:
            if not await self._slot.wait():
                if not self.tool.background:
                    raise Refusal("cannot_start", "The command could not start: the server is stopping.")
                raise Refusal(
                    "too_many_jobs", f"This chat's share of {limits.jobs_total} jobs is used up. Stop one."
                )
            if self.tool.background:
                await self._check_folder()
            if self._drafts and self._access:
                role: Role = "job" if self.tool.background else "command"
                return await self._drafts.open(self._ports.draft_key, role, self._access)
        return None

    async def _check_folder(self) -> None:
        """A job's call is answered before its process starts, so it would not hear of a missing folder."""
        try:
            await self._ports.looked(lambda files: files.read(ListDirectory()))
        except Refusal as refusal:
            text = f"The command could not start in {self._ledger.row.root}: {refusal.text}"
            raise Refusal("cannot_start", text) from None

    async def _check_room(self, view: View, finished: Finished) -> None:
        try:
            await view.check_room()
        except Refusal as refusal:
            self.finished = finished
            raise Refusal(refusal.code, f"{output_text(finished.output)}\n{refusal.text}") from None

    async def _execute(self, view: View | None) -> Finished:
        launch = command_launch(self.tool.command, self._ledger.row.root, self._ports.services.environment)
        if not (view and self._access and not self._access.network and has_gate(self._offers)):
            return await self._follow(view, await view.launch(launch) if view else launch)
        client = Client(doing=lambda: (self.op, self.tool.command), tell=self._hear_gate, pause=self._pause)
        async with behind_gate(self._offers, view, launch, client) as gated:
            return await self._follow(view, gated)

    async def _follow(self, view: View | None, launch: Launch) -> Finished:
        services = self._ports.services
        result: Future[Finished] = Future()
        services.shell.post(
            Run(
                key=self.key,
                launch=launch,
                timeout_seconds=self._seconds,
                on_output=lambda stream, text: self._ports.resume(partial(self._output, stream, text)),
                reply=result.reply,
            )
        )
        try:
            if self.tool.background:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._keep_links, view)
                    await result.arrival()
                    nursery.cancel_scope.cancel()
            return await result.wait()
        finally:
            if not result.reply.done:  # the chat is crashing: its next life must find no process
                services.shell.post(Stop(self.key))
                with trio.CancelScope(shield=True):
                    await result.arrival()

    async def _keep_links(self, view: View | None) -> None:
        async def listening() -> dict[int, str]:
            answer: Future[dict[int, str]] = Future()
            self._ports.services.shell.post(Listening(self.key, answer.reply))
            try:
                return await answer.wait()
            except ActorDied:  # the job's own end will tell of that
                return {}

        with suppress(Refusal):
            await keep_links(self._ports, view, listening, self._links_changed)

    def _links_changed(self, links: list[Port]) -> None:
        if links != self.links:
            self.links = links
            self._ledger.emit(PortsChanged(op=self.op.id, ports=links))

    def _pause(self, paused: bool) -> None:
        self._ports.services.shell.post(Pause(self.key, paused))

    def _hear_gate(self, news: str) -> None:
        if len(self._gate_news) < _MOST_GATE_NEWS:
            self._gate_news[news] = None

    def _cancel(self) -> None:
        self._waiting.cancel()
        self._ports.services.shell.post(Stop(self.key))
        if self._review:
            self._review.stop()

    def _begin(self, reply: Reply[bool]) -> None:
        call, ledger = self.op, self._ledger
        if call.ended:
            return reply.send(False)
        ledger.move(call, "running")
        if self.tool.background:
            job = f"job-{self._ports.services.new_id()}"
            self.op = ledger.start(job, "job", call.args)
            self.op.on_cancel = self._cancel
            ledger.move(self.op, "running")
        ledger.emit(OpRunning(op=self.op.id))
        self._on_start(self)
        if self.tool.background:
            text = f"Started as {self.op.id}. Use read_job for its output, and stop_job to stop it."
            ledger.end(call, "ok", self._with_note(text), job=self.op.id, note=self._note)
            self._note = None
        ledger.send(reply, True)

    def _output(self, stream: str, text: str) -> None:
        if not self.op.ended:
            self._ledger.emit(Output(op=self.op.id, stream=stream, text=text))

    def _exited(self, finished: Finished, reply: Reply[Review | None]) -> None:
        self.finished = finished
        self._links_changed([])
        # A draft keeps what a stopped command wrote, and the agent is told of that too.
        if self._drafts and (finished.ending == "exited" or self._ports.draft_key.is_on):
            self._review = Review(self._offers, self.op, finished.exit_code)
            if self.op.cancel_requested:
                self._review.stop()
        reply.send(self._review)

    def _refuse(self, refusal: Refusal) -> None:
        if not self.op.ended:
            self._ledger.refuse(self.op, refusal.code, refusal.text)

    def _lose(self) -> None:
        if not self.op.ended:
            self._ledger.end(self.op, "lost", "The shell runner crashed. The command was not run again.")

    def _end(self, finished: Finished, report: Report | None) -> None:
        if finished.ending == "never_started":
            if finished.error is not None:
                self._refuse(Refusal("cannot_start", clean(f"The command could not start: {finished.error}")))
            elif self.op.cancel_requested:
                self._ledger.end(self.op, "cancelled", "Cancelled before it started. Nothing was run.")
            else:  # its slot went with the runner that gave it
                self._lose()
            return
        status, headline = self._verdict(finished, report)
        lines = [output := output_text(finished.output), headline, *self._gate_news]
        if self._access:
            lines += hints(output, self._ports.services.protection, has_credentials=self._access.credentials)
        remarks = []
        if finished.leftovers and finished.ending == "exited":
            left = "1 process" if finished.leftovers == 1 else f"{finished.leftovers} processes"
            remarks.append(
                f"It left {left} running, which {'was' if finished.leftovers == 1 else 'were'} stopped."
            )
            lines.append(f"{remarks[-1]} To keep one running, set `background`.")
        if report:
            lines.append(report.text)
            remarks += report.remarks
        elif self._drafts:
            lines.append(_DISCARDED)
            remarks.append(_DISCARDED)
        self._ledger.end(
            self.op,
            status,
            self._with_note("\n".join(line for line in lines if line)),
            exit_code=finished.exit_code if finished.ending == "exited" else None,
            signal=finished.signal if finished.ending == "exited" else None,
            stdout=finished.output.stdout,
            stderr=finished.output.stderr,
            truncated=finished.output.truncated,
            latest=finished.output.latest,
            remarks=remarks,
            tally=report.tally if report else None,
            changes=report.applied if report else [],
            merged=bool(report and report.merged),
            kept=report.kept[:_MOST_KEPT] if report else [],
            note=self._note,
        )

    def _verdict(self, finished: Finished, report: Report | None) -> tuple[Status, str]:
        if finished.ending == "timed_out":
            hint = "Give a longer `timeout_seconds`, or set `background`."
            return "timed_out", f"Timed out after {self._seconds:g} s, and was stopped. {hint}"
        if finished.ending == "stopped":
            if self.op.cancel_requested:
                return "cancelled", "Cancelled: it was stopped, with all that it started."
            return "lost", "The shell runner stopped it while shutting down."
        how = f"Exit code {finished.exit_code}" if finished.signal is None else f"Signal {finished.signal}"
        if report and report.withdrawn and not report.applied:
            return "cancelled", f"{how}. Then it was cancelled, and none of its changes landed."
        return "ok", f"{how}."

    def _with_note(self, text: str) -> str:
        return f"{text}\nThe reviewer's note: {self._note}" if self._note else text
