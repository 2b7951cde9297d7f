"""Taking applied changes back. Each is an operation of its own, and lands by the rule of any write."""

from collections.abc import Callable
from functools import partial

from stagedoor.actors.change import Change
from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Verdict, gather
from stagedoor.actors.chat.review.landing import Landed, Landing, Lane
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.rows import ChangeRow
from stagedoor.actors.journal.store import Store
from stagedoor.protocol.commands.review import Answered, ChangeUndo, Results
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import ChangeUndone
from stagedoor.runtime.reply import Reply


class Undo:
    """Works on one request, and one change of it, at a time: each finds the journal as the last left it."""

    __slots__ = ("_lane", "_ledger", "_ports", "_requests", "_tell_agent", "_todo")

    def __init__(self, ledger: Ledger, ports: Ports, lane: Lane, tell_agent: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._ports = ports
        self._lane = lane
        self._tell_agent = tell_agent
        self._requests: list[tuple[ChangeUndo, Caller, Reply[Results]]] = []
        self._todo: list[tuple[ChangeRow, Reply[Answered]]] = []  # the next one last

    def request(self, command: ChangeUndo, caller: Caller, reply: Reply[Results]) -> None:
        if command.id is not None and command.since is not None:
            raise RpcError("invalid_params", "give `id` or `since`, not both")
        self._requests.append((command, caller, reply))
        if len(self._requests) == 1:
            self._find()

    def _find(self) -> None:
        command = self._requests[0][0]
        limit = 1 if command.since is None else self._ports.limits.ops_per_chat

        def find(store: Store) -> list[ChangeRow]:
            if command.id is None:
                return store.undoable_changes(command.chat, command.since or 0, limit)
            row = store.change(command.chat, command.id)
            return [row] if row and row.state == "applied" else []

        self._ports.query(find, self._found)

    def _found(self, rows: list[ChangeRow]) -> None:
        command, _, reply = self._requests[0]
        if not rows and command.since is not None:
            self._ledger.send(reply, Results(results=[]))
        elif not rows:
            what = f"no applied change {command.id!r}" if command.id else "nothing"
            self._ledger.fail(reply, RpcError("unknown_change", f"this chat has {what} to undo"))
        self._todo = list(zip(rows, gather(len(rows), reply), strict=True))[::-1]
        self._next()

    def _next(self) -> None:
        while self._todo and self._ledger.closing:
            self._skip(*self._todo.pop(), "Not undone: the chat is closing.")
        if not self._todo:
            self._requests.pop(0)
            if self._requests:
                self._find()
            return
        row, answer = self._todo.pop()
        command, caller, _ = self._requests[0]
        args = {"id": row.id, "path": row.path}
        op = self._ledger.start(f"undo-{self._ports.services.new_id()}", "undo", args, by=caller.name)
        self._ports.query(
            lambda store: store.content(command.chat, row.id), partial(self._land, op, row, answer)
        )

    def _land(self, op: Op, row: ChangeRow, answer: Reply[Answered], change: Change | None) -> None:
        if op.ended:
            self._skip(row, answer, "Not undone: cancelled.")
            self._give_up()
        elif change is None:
            text = f"The earlier content of {row.path} is no longer kept (retention)."
            self._ledger.refuse(op, "not_kept", text)
            self._skip(row, answer, text)
        else:
            self._ledger.move(op, "running")
            Landing(
                self._ledger,
                self._ports,
                self._lane,
                id=self._ports.services.new_id(),
                op=op,
                source=change.reversed(),
                verdict=Verdict(),
                answer=answer,
                then=partial(self._ended, op, row),
                undoes=row,
            )
            return
        self._next()

    def _ended(self, op: Op, row: ChangeRow, landed: Landed) -> None:
        if landed.plan:
            path = landed.plan.change.path
            self._ledger.emit(ChangeUndone(op=op.id, id=row.id, path=path))
            self._ledger.end(op, "ok", f"Undid the {row.kind} of {path}.", path=path, diff=landed.plan.diff)
            self._tell_agent(f"The user undid your {row.kind} of {path}.\n{landed.plan.diff}")
        else:
            self._ledger.end(op, landed.status, landed.cause or landed.text, code=landed.code, path=row.path)
        if op.cancel_requested:
            self._give_up()
        self._next()

    def _give_up(self) -> None:
        while self._todo:
            self._skip(*self._todo.pop(), "Not undone: cancelled.")

    def _skip(self, row: ChangeRow, answer: Reply[Answered], text: str) -> None:
        self._ledger.send(answer, Answered(id=row.id, result="failed", text=text))
