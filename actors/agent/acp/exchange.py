"""One prompt, from its sending until every call of it has an outcome and every change a verdict."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
import trio

from stagedoor.actors.agent.acp import lenient, schema
from stagedoor.actors.agent.acp.calls import Calls
from stagedoor.actors.agent.acp.connection import Breach, CallError, Request
from stagedoor.actors.agent.acp.files import FileService
from stagedoor.actors.agent.acp.mcp_servers import find_tool
from stagedoor.actors.agent.acp.narration import Narration
from stagedoor.actors.agent.acp.permissions import Permissions
from stagedoor.actors.agent.acp.questions import Questions
from stagedoor.actors.agent.acp.session import Blocks, Session
from stagedoor.actors.agent.acp.terminals import Terminals
from stagedoor.actors.agent.acp.unheard import Unheard
from stagedoor.actors.agent.acp.withdrawal import Withdrawal
from stagedoor.actors.agent.acp.writes import Writes
from stagedoor.actors.agent.host import AgentOp, Host
from stagedoor.actors.agent.interface import Turn, TurnFailed
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.lifecycle import Status

_MAX_OPEN_REQUESTS = 1024
_NAMED_PATHS = 20

Handler = Callable[[Any, Withdrawal], Awaitable[dict[str, Any]]]


class Exchange:
    def __init__(
        self,
        session: Session,
        chat: Host,
        turn: Turn,
        narration: Narration,
        unheard: Unheard,
        cancel: trio.Event,
        *,
        in_draft: bool,
    ) -> None:
        self._in_draft = in_draft
        self._session = session
        self._process = session.process
        self._chat = chat
        self._turn = turn
        self._narration = narration
        self._unheard = unheard
        self._cancel = cancel
        self._ops: list[AgentOp] = []  # that may still be open
        self._open_requests = 0
        self._withdrawals: dict[int | str, Withdrawal] = {}
        self._collecting = False

    async def run(self) -> schema.Stopped | None:
        """Send what the agent has yet to hear. None after a cancel. Raises `TurnFailed`."""
        try:
            result = await self._run()
        except Exception:
            for op in self._ops:
                op.abandon()
            raise
        if self._cancel.is_set():
            return None
        if isinstance(result, TurnFailed):
            raise result
        return result

    async def _run(self) -> schema.Stopped | TurnFailed | None:
        result = None
        async with trio.open_nursery() as timers:
            async with trio.open_nursery() as self._tasks:
                self._equip(timers)
                await self._process.enclosure.share_login()
                timers.start_soon(self._process.enclosure.keep_sharing_login)
                await self._writes.refresh()
                if not self._cancel.is_set():
                    result = await self._prompt(await self._unheard.take_prompt())
                    timers.start_soon(self._close_writes_on_cancel)
                    self._call_off()
            await self._settle()
            timers.cancel_scope.cancel()
        return result

    def updated(self, update: Any) -> None:
        kind = update.get("sessionUpdate") if isinstance(update, dict) else None
        if kind not in ("tool_call", "tool_call_update"):
            return self._narration.updated(kind, update)
        try:
            self._calls.update(lenient.read(update, schema.CallUpdate), first=kind == "tool_call")
        except msgspec.ValidationError as error:
            raise Breach(f"sent a wrong {kind} update ({error})") from None

    def requested(self, request: Request) -> None:
        if request.method not in self._handlers:
            return request.answer(CallError(schema.METHOD_NOT_FOUND, "Method not found"))
        if self._open_requests >= _MAX_OPEN_REQUESTS:
            raise Breach(f"has over {_MAX_OPEN_REQUESTS} requests open")
        self._open_requests += 1
        withdrawal = self._withdrawals[request.id] = Withdrawal()
        self._tasks.start_soon(self._serve, request, withdrawal)

    def tell(self, news: str) -> None:
        self._unheard.add_news(news)
        if self._unheard.steering:
            self._tasks.start_soon(self._unheard.deliver)

    def withdrew(self, params: Any) -> None:
        request = lenient.if_sound(params, schema.CancelRequest)
        if request and (withdrawal := self._withdrawals.get(request.request_id)):
            withdrawal.happen()

    def _equip(self, timers: trio.Nursery) -> None:
        process, unheard = self._process, self._unheard
        mcp_tool = partial(find_tool, process.program.mcp, process.program.preset)
        self._calls = calls = Calls(
            process.root, self._chat.services.limits, timers, self._new_op, self._written, mcp_tool
        )
        self._writes = writes = Writes(process, calls, unheard)
        questions = Questions(calls, writes, unheard)
        permissions = Permissions(self._session, self._chat, calls, writes, unheard, questions)
        self._terminals = terminals = Terminals(process.root, calls, writes, permissions, self._tasks)
        self._handlers: dict[str, tuple[type[schema.Shape], Handler]] = {
            "session/request_permission": (schema.PermissionRequest, permissions.answer),
            "elicitation/create": (schema.Elicitation, questions.elicit),
            "terminal/create": (schema.TerminalRequest, terminals.create),
            "terminal/output": (schema.TerminalName, _unheld(terminals.output)),
            "terminal/wait_for_exit": (schema.TerminalName, _unheld(terminals.wait_for_exit)),
            "terminal/kill": (schema.TerminalName, _unheld(terminals.kill)),
            "terminal/release": (schema.TerminalName, _unheld(terminals.release)),
        }
        if process.program.preset.writes != "itself":
            files = FileService(self._session, self._chat, calls, writes)
            self._handlers["fs/read_text_file"] = schema.ReadRequest, _unheld(files.read)
            self._handlers["fs/write_text_file"] = schema.WriteRequest, files.write

    def _new_op(self, tool: str, args: dict[str, Any]) -> AgentOp:
        self._narration.pause()
        op = self._chat.start(self._turn.op, self._turn.new_op(), tool, args)
        self._ops = [*(each for each in self._ops if not each.ended), op]
        return op

    def _written(self) -> None:
        async def collect() -> None:
            async with self._writes.cleared():
                self._collecting = False

        if not self._collecting:
            self._collecting = True
            self._tasks.start_soon(collect)

    async def _serve(self, request: Request, withdrawal: Withdrawal) -> None:
        def fail(number: int, text: str) -> None:
            request.answer(CallError(schema.REQUEST_CANCELLED if withdrawal.happened else number, text))

        kind, handler = self._handlers[request.method]
        try:
            request.answer(await handler(lenient.read(request.params, kind), withdrawal))
        except msgspec.ValidationError as error:
            fail(schema.INVALID_PARAMS, f"Invalid params: {error}")
        except Refusal as refusal:
            number = schema.NOT_FOUND if refusal.code == "not_found" else schema.INTERNAL_ERROR
            fail(number, refusal.text)
        except CallError as error:
            fail(error.number, error.text)
        except Breach as breach:
            self._process.kill("agent_protocol", str(breach))
        self._open_requests -= 1
        self._withdrawals.pop(request.id, None)

    async def _prompt(self, blocks: Blocks) -> schema.Stopped | TurnFailed:
        self._process.audience = self
        self._unheard.steering = self._session.facts.can_steer
        self._tasks.start_soon(self._unheard.forward_steers)
        result: schema.Stopped | TurnFailed
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._enforce_cancel)
                try:
                    result = await self._session.prompt(blocks)
                except TurnFailed as failure:
                    result = failure
                nursery.cancel_scope.cancel()
        finally:
            self._process.audience = None
            self._unheard.stop_steering()
        self._narration.pause()
        self._narration.stopped(None if isinstance(result, TurnFailed) else result.usage)
        return result

    async def _close_writes_on_cancel(self) -> None:
        await self._cancel.wait()
        self._writes.closed = True

    async def _enforce_cancel(self) -> None:
        """The chat has withdrawn what was held, which answers the requests that waited for it."""
        await self._close_writes_on_cancel()
        self._unheard.stop_steering()
        self._session.cancel()
        seconds = self._chat.services.limits.agent_stop_seconds
        await trio.sleep(seconds)
        self._narration.notice("killed", f"The agent did not stop in {seconds:g} s, and was killed.")
        self._session.spent = True
        self._process.kill("agent_stopped", "did not obey a cancel")

    def _call_off(self) -> None:
        """The prompt is over, so nobody waits for a permission or a terminal any more."""
        self._writes.prompt_is_over = True
        self._terminals.stop_all()
        for op in self._ops:
            op.withdraw()
        self._session.ran_commands |= self._calls.ran_command
        if self._cancel.is_set():
            self._writes.closed = True

    async def _settle(self) -> None:
        calls, writes, session = self._calls, self._writes, self._session
        unfinished = calls.take_open()
        if not self._cancel.is_set() and not self._process.failure:
            calls.written += [call for call in unfinished if call.running and call.may_write]
            for call in unfinished:
                if call not in calls.written:
                    calls.conclude(call, None if call.running else ("cancelled", "The agent did not run it."))
            unfinished = []
            await writes.sweep()
        if not self._cancel.is_set() and not self._process.failure:
            return
        # No message stops a command that an agent has left running, but the end of its process tree does.
        if session.ran_commands or session.spent or unfinished:
            session.spent = True
            await self._process.stop()
        lost = await writes.discard()
        ending: tuple[Status, str] = ("cancelled", "Cancelled: it was stopped, with all that it started.")
        if not self._cancel.is_set():
            ending = "lost", "The agent ended before this did."
        gone = " Whatever it wrote to the workspace was discarded." if self._process.view else ""
        if self._in_draft:
            gone = " Whatever it wrote stays in the draft."
        for call in [*calls.written, *unfinished]:
            calls.conclude(call, (ending[0], ending[1] + gone * call.may_write))
        if lost:
            names = ", ".join(lost[:_NAMED_PATHS]) + ", …" * (len(lost) > _NAMED_PATHS)
            text = f"The turn was cut short, so these changes were discarded unreviewed: {names}"
            self._narration.notice("discarded", text)
            self._unheard.add_news(text)


def _unheld(handler: Callable[[Any], Awaitable[dict[str, Any]]]) -> Handler:
    """For a request that puts nothing before a person, and is answered even if it was taken back."""
    return lambda request, withdrawal: handler(request)
