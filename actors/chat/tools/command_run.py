"""One command that may run: from its wait for a slot to the review of what it changed."""

from collections.abc import Callable
from functools import partial

import trio

from stagedoor.actors.agent.host import Report
from stagedoor.actors.chat.review.offers import Offers, Review
from stagedoor.actors.chat.step import Op
from stagedoor.actors.draft.draft import Role
from stagedoor.actors.draft.interface import View
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.shell.environment import command_launch
from stagedoor.actors.shell.messages import Captured, Finished, Reserve, Run, Stop
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.events import OpRunning, Output
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.text import clean
from stagedoor.protocol.tools import ListDirectory, RunShell
from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.reply import Future, Reply

_MOST_KEPT = 100  # paths that an outcome names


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
        *,
        in_view: bool,
        network: bool,
        note: str | None,
        on_start: Callable[["CommandRun"], None],
    ) -> None:
        self._offers = offers
        self._ledger = ledger = offers.ledger
        self._ports = ports = offers.ports
        self._drafts = ports.services.drafts if in_view else None
        self._network = network
        self._note = note
        self._on_start = on_start
        self._waiting = trio.CancelScope()
        self._review: Review | None = None
        self.op = op  # a background command goes on as its job's operation
        self.tool = tool
        self.key = f"{ledger.row.id}/{ports.services.new_id()}"
        self.finished: Finished | None = None
        limits = ports.limits
        default_seconds = limits.command_max_seconds if tool.background else limits.command_seconds
        self._seconds = tool.timeout_seconds or default_seconds
        # Asked for here, not in the task, so that a chat's commands get their slots in order.
        self._slot: Future[bool] = Future()
        ports.services.shell.post(
            Reserve(
                key=self.key,
                chat=ledger.row.id,
                holder=ledger.row.holder,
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
                finished = await self._execute(view)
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
        if self._drafts is None or self._waiting.cancel_called:
            return None
        role: Role = "job" if self.tool.background else "command"
        return await self._drafts.open(self._ports.draft_key, role, Access(network=self._network))

    async def _check_folder(self) -> None:
        """A job's call is answered before its process starts, so it would not hear of a missing folder."""
        try:
            await self._ports.looked(lambda files: files.read(ListDirectory()))
        except Refusal as refusal:
            text = f"The command could not start in {self._ledger.row.root}: {refusal.text}"
            raise Refusal("cannot_start", text) from None

    async def _execute(self, view: View | None) -> Finished:
        services = self._ports.services
        launch = command_launch(self.tool.command, self._ledger.row.root, services.environment)
        launch = await view.launch(launch) if view else launch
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
            return await result.wait()
        finally:
            if not result.reply.done:  # the chat is crashing: its next life must find no process
                services.shell.post(Stop(self.key))
                with trio.CancelScope(shield=True):
                    await result.arrival()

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
        lines = [output_text(finished.output), headline]
        if finished.leftovers and finished.ending == "exited":
            lines.append(
                f"It left {finished.leftovers} process(es) running, which were stopped. "
                "To keep one running, set `background`."
            )
        if report:
            lines.append(report.text)
        elif self._drafts:
            lines.append(
                "Whatever it wrote to the workspace was discarded, but for changes to earlier ignored output."
            )
        self._ledger.end(
            self.op,
            status,
            self._with_note("\n".join(line for line in lines if line)),
            exit_code=finished.exit_code if finished.ending == "exited" else None,
            signal=finished.signal if finished.ending == "exited" else None,
            stdout=finished.output.stdout,
            stderr=finished.output.stderr,
            truncated=finished.output.truncated,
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
