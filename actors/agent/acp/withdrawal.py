"""`$/cancel_request`: an agent takes one of its requests back."""

from stagedoor.actors.agent.host import AgentOp


class Withdrawal:
    """Of one request. It calls off the request's operation, also one that is only made afterwards."""

    def __init__(self) -> None:
        self.happened = False
        self._op: AgentOp | None = None

    def of(self, op: AgentOp) -> AgentOp:
        self._op = op
        if self.happened:
            op.call_off()
        return op

    def happen(self) -> None:
        self.happened = True
        if self._op:
            self._op.call_off()
