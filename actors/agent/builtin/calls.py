"""Running a step's calls. The chat runs most of them; those that only this agent has are run here."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from stagedoor.actors.agent.history import Call, ResultEntry, result_of
from stagedoor.actors.agent.host import AgentOp
from stagedoor.actors.agent.interface import Surroundings, Turn, TurnFailed
from stagedoor.actors.agent.models.dialect import accepted_name, parse_arguments
from stagedoor.protocol.shapes import Attachment, Outcome
from stagedoor.protocol.text import shorten
from stagedoor.protocol.tools import ReadFile

if TYPE_CHECKING:
    from stagedoor.actors.agent.builtin.mcp_tools import McpTools

MAX_SAME_FAILURES = 5  # of one tool, with no success of it between them
MAX_FAILED_STEPS = 20  # in a row, in which no call succeeds

_CUT_OFF = (
    "Not run: your answer reached the output limit in the middle of this call's JSON. The same call would be "
    "cut off again. Do it in smaller calls: write the start of a file, then add the rest with edit_file."
)
_NOT_JSON = "Not run: the arguments are not a whole JSON object. Send the call again."

Work = Callable[[AgentOp], Awaitable[Outcome]]


class CallRunner:
    """For one turn."""

    def __init__(self, turn: Turn, surroundings: Surroundings, mcp: "McpTools | None") -> None:
        self._turn = turn
        self._surroundings = surroundings
        self._mcp = mcp
        self._failures: dict[str, Counter[str]] = {}
        self._failed_steps = 0

    async def run(self, calls: Sequence[Call], *, cut_off: bool) -> list[ResultEntry]:
        """In order. Raises `TurnFailed` once the turn keeps failing."""
        results: list[ResultEntry] = []
        for position, call in enumerate(calls):
            is_cut = cut_off and position == len(calls) - 1
            if not (is_cut or call.tool == ReadFile.name or call.tool in (self._mcp or ())):
                continue
            results += await self._by_chat(calls[len(results) : position])
            arguments = parse_arguments(call.arguments)
            if work := await self._own_work(call, arguments, is_cut):
                results.append(await self._by_us(call, arguments or {}, work))
        results += await self._by_chat(calls[len(results) :])
        self._count_failures(calls, results)
        return results

    async def _by_chat(self, calls: Sequence[Call]) -> list[ResultEntry]:
        return await self._turn.call(calls) if calls else []

    async def _own_work(self, call: Call, arguments: dict[str, Any] | None, is_cut: bool) -> Work | None:
        if arguments is None:
            return partial(_refuse, _CUT_OFF if is_cut else _NOT_JSON)
        if self._mcp and call.tool in self._mcp:
            return partial(self._mcp.run, name=call.tool, arguments=arguments)
        if call.tool == ReadFile.name and isinstance(path := arguments.get("path"), str):
            attachment = await self._surroundings.attach_file(path)
            return partial(_show, attachment) if attachment else None
        return None

    async def _by_us(self, call: Call, arguments: dict[str, Any], work: Work) -> ResultEntry:
        op = self._surroundings.host().start(self._turn.op, call.op, accepted_name(call.tool), arguments)
        outcome = Outcome(op=op.id, status="cancelled", text="Cancelled. It may have run in part.")
        try:
            outcome = await work(op)
        finally:
            details = msgspec.structs.asdict(outcome)
            del details["op"]
            op.end(**details)
        return result_of(call, outcome)

    def _count_failures(self, calls: Sequence[Call], results: Sequence[ResultEntry]) -> None:
        pairs = list(zip(calls, results, strict=True))
        failed = {(call.tool, result.text) for call, result in pairs if result.failed}
        worked = {call.tool for call, result in pairs if not result.failed}
        self._failed_steps = 0 if worked else self._failed_steps + 1
        for tool in worked:
            self._failures.pop(tool, None)
        for tool, text in failed:
            counts = self._failures.setdefault(tool, Counter())
            counts[text] += 1
            if counts[text] == MAX_SAME_FAILURES or self._failed_steps == MAX_FAILED_STEPS:
                raise TurnFailed(
                    "repeated_failure",
                    f"Stopped, since {accepted_name(tool)} keeps failing. Send a message to go on.\n\n"
                    + shorten(text, 1000),
                )


async def _refuse(text: str, op: AgentOp) -> Outcome:
    return Outcome(op=op.id, status="failed", text=text, code="bad_arguments")


async def _show(attachment: Attachment, op: AgentOp) -> Outcome:
    path = attachment.path
    if attachment.dropped:
        text = f"{path} cannot be shown: {attachment.dropped}."
        return Outcome(op=op.id, status="failed", text=text, code="not_text", path=path)
    text = f"{path} is {'a PDF' if attachment.kind == 'pdf' else 'an image'}."
    return Outcome(op=op.id, status="ok", text=text, path=path, attachments=[attachment])
