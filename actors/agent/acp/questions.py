"""Putting an agent's question before a person, and answering `elicitation/create`."""

from typing import Any

from stagedoor.actors.agent.acp import schema
from stagedoor.actors.agent.acp.calls import Calls
from stagedoor.actors.agent.acp.forms import elicited
from stagedoor.actors.agent.acp.unheard import Unheard
from stagedoor.actors.agent.acp.withdrawal import Withdrawal
from stagedoor.actors.agent.acp.writes import Writes
from stagedoor.actors.agent.host import AgentOp, Permit
from stagedoor.protocol.questions import answers_text
from stagedoor.protocol.shapes import Question
from stagedoor.protocol.text import shorten

_NAMED_CHARS = 200


class Questions:
    def __init__(self, calls: Calls, writes: Writes, unheard: Unheard) -> None:
        self._calls = calls
        self._writes = writes
        self._unheard = unheard

    async def elicit(self, request: schema.Elicitation, withdrawal: Withdrawal) -> dict[str, Any]:
        question = elicited(request)
        # A call that asks on its way, as an MCP tool does, goes on whatever the answer is.
        call = self._calls.open.get(request.tool_call_id or "")
        if call and call.is_question and not call.running:
            call.asking, op = True, self._calls.op_of(call)
        else:
            call, op = None, self._calls.new_op("question", {"title": question.text})
        permit = await self.ask(withdrawal.of(op), question)
        if call:
            call.asking = False
        if withdrawal.happened or not self._writes.takes_requests:
            return {"action": "cancel"}
        if not permit.allowed:
            return {"action": "decline" if permit.news else "cancel"}
        return {"action": "accept"} | ({} if question.url else {"content": permit.answers})

    async def ask(self, op: AgentOp, question: Question) -> Permit:
        """The answers end `op`. No reply has room for a note, so the agent is told that apart."""
        permit = await op.ask(question)
        if permit.allowed:
            op.begin()
            op.end("ok", answers_text(question, permit.answers) or "Accepted, with no answers.")
        if permit.urgent:
            subject = shorten(question.text, _NAMED_CHARS)
            self._unheard.add_news(f"About your question `{subject}`: {permit.news}", urgent=True)
            await self._unheard.deliver()
        return permit
