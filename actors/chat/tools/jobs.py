"""A chat's background jobs. Each is an operation, so it ends once, and a cancel stops it."""

from collections.abc import Callable

from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.chat.tools.command_run import CommandRun, output_text
from stagedoor.actors.journal.store import Store
from stagedoor.actors.shell.messages import Captured, Peek
from stagedoor.actors.shell.output import LATEST_BYTES
from stagedoor.protocol.commands.operations import JobOutput
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.shapes import Job, Outcome
from stagedoor.protocol.text import shorten
from stagedoor.protocol.tools import ListJobs, ReadJob, StopJob
from stagedoor.runtime.reply import Reply

_AWAITS_REVIEW = "It has exited, and ends once the review of its changes does."


def _job_line(job: Job) -> str:
    line = f"{job.job}: {shorten(job.command, 500)}"
    line += "".join(f" [the user reaches its port {each.port} at {each.url}]" for each in job.ports)
    return line if job.running else f"{line} [{_AWAITS_REVIEW}]"


class Jobs:
    __slots__ = ("_ledger", "_ports", "_runs", "_starting", "_tell_agent")

    def __init__(self, ledger: Ledger, ports: Ports, tell_agent: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._ports = ports
        self._tell_agent = tell_agent
        self._runs: dict[str, CommandRun] = {}
        self._starting: list[Op] = []

    def full(self) -> bool:
        self._starting = [call for call in self._starting if not call.ended]
        return len(self._runs) + len(self._starting) >= self._ports.limits.jobs_per_chat

    def expect(self, call: Op) -> None:
        self._starting.append(call)

    def add(self, run: CommandRun) -> None:
        self._runs[run.op.id] = run
        run.op.on_end = self._job_ended

    def _job_ended(self, outcome: Outcome) -> None:
        run = self._runs.pop(outcome.op)
        command = shorten(run.tool.command, 200)
        self._tell_agent(f"Your job {outcome.op} (`{command}`) ended: {outcome.status}. read_job has more.")

    def listing(self) -> list[Job]:
        return [
            Job(job=job, command=run.tool.command, running=run.finished is None, ports=run.links)
            for job, run in self._runs.items()
        ]

    def read(self, job: str, reply: Reply[JobOutput]) -> None:
        def send(output: Captured | None, running: bool = True) -> None:
            if output is None and run and run.finished:
                output, running = run.finished.output, False
            output = output or Captured()
            result = JobOutput(
                running=running,
                stdout=output.stdout,
                stderr=output.stderr,
                truncated=output.truncated,
                latest=output.latest or (output.stdout or output.stderr)[-LATEST_BYTES:],
            )
            self._ledger.send(reply, result)

        def from_outcome(outcome: Outcome) -> None:
            send(
                Captured(outcome.stdout or "", outcome.stderr or "", bool(outcome.truncated), outcome.latest),
                False,
            )

        if run := self._runs.get(job):
            self._ports.services.shell.post(Peek(run.key, self._ports.reply(send, reply.fail)))
        else:
            self._ended_job(job, self._ports.reply(from_outcome, reply.fail))

    def stop(self, job: str, by: str | None, reply: Reply[Outcome]) -> None:
        if run := self._runs.get(job):
            run.op.waiters.append(reply)
            self._ledger.cancel(run.op, by)
        else:
            self._ended_job(job, reply)

    def _ended_job(self, job: str, reply: Reply[Outcome]) -> None:
        chat = self._ledger.row.id

        def find(store: Store) -> Outcome:
            row = store.op(chat, job)
            if row is None or row.tool != "job" or row.outcome is None:
                raise RpcError("unknown_op", f"this chat has no job {job!r}")
            return row.outcome

        self._ports.serve(reply, find)

    def run_tool(self, op: Op, tool: ListJobs | ReadJob | StopJob) -> None:
        ledger = self._ledger
        ledger.move(op, "running")

        def done(text: str) -> None:
            ledger.end(op, "ok", text)

        def read(output: JobOutput) -> None:
            state = "It is still running." if output.running else _AWAITS_REVIEW
            done(f"{output_text(Captured(output.stdout, output.stderr))}\n{state}")

        def failed(error: Exception) -> None:
            unknown = isinstance(error, RpcError) and error.code == "unknown_op"
            text = f"Failed: {error}. list_jobs names the jobs that run."
            ledger.refuse(op, "unknown_job" if unknown else "internal", text)

        def ended(outcome: Outcome) -> None:
            done(outcome.text)

        if isinstance(tool, ListJobs):
            done("\n".join(map(_job_line, self.listing())) or "No job runs.")
        elif isinstance(tool, StopJob):
            self.stop(tool.job, None, self._ports.reply(ended, failed))
        elif tool.job in self._runs:
            self.read(tool.job, self._ports.reply(read, failed))
        else:
            self._ended_job(tool.job, self._ports.reply(ended, failed))
