"""Undoing and redoing applied changes, and applying expired ones.

Each is an operation of its own, and lands by the rule of any write.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from stagedoor.actors.change import ChangeSet
from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review import inline
from stagedoor.actors.chat.review.answers import as_shown
from stagedoor.actors.chat.review.displaced import kept_here
from stagedoor.actors.chat.review.landing import Landed, Lander, Lane
from stagedoor.actors.chat.review.sets import Sets
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.rows import ChangeRow, ChangeState
from stagedoor.actors.journal.store import Store
from stagedoor.actors.workspace.changes import Refusal, Wish, check_hunks_or_text
from stagedoor.actors.workspace.set_writing import remove_tree
from stagedoor.protocol.commands.review import Answered, ChangeRedo, ChangeUndo, PendingApply, Results
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.reply import Reply

Tool = Literal["undo", "redo", "apply"]

_VERBS = {"undo": "undid", "redo": "redid", "apply": "applied"}
_NAMED_PATHS = 20


def news_of(tool: str, rows: Sequence[ChangeRow]) -> str:
    """For the agent."""
    return f"The user {_VERBS[tool]} your {'expired ' * (tool == 'apply')}{_subject(rows)}."


class Undo:
    """Works on one request at a time, so that each finds the journal as the last left it."""

    __slots__ = ("_lander", "_lane", "_ledger", "_ports", "_requests", "_sets", "_tell_agent")

    def __init__(self, ledger: Ledger, ports: Ports, lane: Lane, tell_agent: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._ports = ports
        self._lane = lane
        self._lander = Lander(ledger, ports)
        self._sets = Sets(ledger, ports, lane)
        self._tell_agent = tell_agent
        self._requests: list[tuple[ChangeUndo | ChangeRedo | PendingApply, Caller, Reply[Any]]] = []

    def request(
        self, command: ChangeUndo | ChangeRedo | PendingApply, caller: Caller, reply: Reply[Any]
    ) -> None:
        if isinstance(command, PendingApply):
            check_hunks_or_text(command.hunks, command.text)
            if command.hunks == []:
                raise RpcError("invalid_params", "`hunks` is empty, so there is nothing to apply")
        elif isinstance(command, ChangeRedo):
            if (command.id is None) == (command.op is None):
                raise RpcError("invalid_params", "give `id` or `op`")
        elif [command.id, command.since, command.op].count(None) < 2:
            raise RpcError("invalid_params", "give only one of `id`, `since` and `op`")
        self._requests.append((command, caller, reply))
        if len(self._requests) == 1:
            inline.run(self._serve())

    async def _serve(self) -> None:
        while self._requests:
            command, caller, reply = self._requests[0]
            try:
                if isinstance(command, PendingApply):
                    self._ledger.send(reply, await self._apply(command, caller, reply))
                else:
                    self._ledger.send(reply, Results(results=await self._toggle(command, caller, reply)))
            except RpcError as error:
                self._ledger.fail(reply, error)
            self._requests.pop(0)

    async def _toggle(
        self, command: ChangeUndo | ChangeRedo, caller: Caller, reply: Reply[Any]
    ) -> list[Answered]:
        tool: Tool = "undo" if isinstance(command, ChangeUndo) else "redo"
        units = await inline.query(self._ports, partial(_find, command, self._ports.limits.ops_per_chat))
        if not units and (isinstance(command, ChangeRedo) or command.since is None):
            state = "applied" if tool == "undo" else "undone"
            what = f"no {state} change {command.id!r}" if command.id else "nothing"
            raise RpcError("unknown_change", f"this chat has {what} to {tool}")
        results, stopped = [], None
        for rows in units:
            stopped = "the chat is closing" if self._ledger.closing else stopped
            if stopped:
                results += [
                    Answered(id=row.id, result="failed", text=f"Not done: {stopped}.") for row in rows
                ]
                continue
            op = self._start(tool, rows, caller)
            results += await self._land(op, rows, reply)
            stopped = "cancelled" if op.cancel_requested or op.state != "running" else None
        return results

    async def _apply(self, command: PendingApply, caller: Caller, reply: Reply[Any]) -> Answered:
        rows = await inline.query(
            self._ports, lambda store: _with_twin(store, command.chat, command.id, "expired")
        )
        if not rows or rows[0].kind == "command":
            raise RpcError("unknown_pending", f"this chat has no expired change {command.id!r}")
        if self._ledger.closing:
            return Answered(id=command.id, result="failed", text="Not done: the chat is closing.")
        answers = await self._land(self._start("apply", rows, caller), rows, reply, command)
        return next(answer for answer in answers if answer.id == command.id)

    def _start(self, tool: Tool, rows: list[ChangeRow], caller: Caller) -> Op:
        args: dict[str, Any] = {"id": rows[0].id, "path": rows[0].path}
        if (files := sum(row.files or 1 for row in rows)) > 1:
            args["files"] = files
        return self._ledger.start(f"{tool}-{self._ports.services.new_id()}", tool, args, by=caller.name)

    async def _land(
        self, op: Op, rows: list[ChangeRow], reply: Reply[Any], choice: PendingApply | None = None
    ) -> list[Answered]:
        """End `op` with the landing of all of `rows`, or of none."""
        ledger, ports, chat = self._ledger, self._ports, self._ledger.row.id
        contents = await inline.query(ports, lambda store: [store.change_set(chat, row) for row in rows])
        if op.ended:
            return [Answered(id=row.id, result="failed", text="Not done: cancelled.") for row in rows]
        ledger.move(op, "running")
        await self._lane.turn()
        try:
            wishes = await self._wishes(op, rows, contents, choice)
        except Refusal as refusal:
            each = [Landed.refused(refusal)] * len(rows)
        else:
            each = await self._write(op, rows, wishes, reply)
        self._lane.release()
        first = next((landed for landed in each if landed.status != "ok"), each[0])
        if first.status == "ok":
            diff = first.plan.diff if first.plan and len(rows) == 1 and not rows[0].files else ""
            ids = [
                row.id for row, landed in zip(rows, each, strict=True) if landed.wrote and op.tool != "undo"
            ]
            text = f"{_VERBS[op.tool].capitalize()} the {_subject(rows)}."
            ledger.end(op, "ok", text, path=rows[0].path, diff=diff, changes=ids)
            self._tell_agent(f"{news_of(op.tool, rows)}\n{diff}")
        else:
            ledger.end(op, first.status, first.cause or first.text, code=first.code, path=rows[0].path)
        return [landed.answer(row.id) for row, landed in zip(rows, each, strict=True)]

    async def _wishes(
        self, op: Op, rows: list[ChangeRow], contents: list[ChangeSet | None], choice: PendingApply | None
    ) -> list[list[Wish]]:
        """For each row."""
        wishes = []
        for row, content in zip(rows, contents, strict=True):
            if content is None:
                raise Refusal("not_kept", f"The earlier content of {row.path} is no longer kept (retention).")
            changes = content.changes
            if op.tool == "undo":
                wishes.append([Wish(change.reversed()) for change in reversed(changes)])
            elif choice and choice.id == row.id:
                shown = partial(as_shown, change=changes[0], base=choice.base)
                wishes.append(
                    [Wish(await inline.look(self._ports, shown, slow=True), choice.hunks, choice.text)]
                )
            else:
                wishes.append([Wish(change) for change in changes])
        return wishes

    async def _write(
        self, op: Op, rows: list[ChangeRow], wishes: list[list[Wish]], reply: Reply[Any]
    ) -> list[Landed]:
        services, first = self._ports.services, rows[0]
        if op.tool == "undo" and len(rows) == 1 and not first.files:
            ((wish,),) = wishes
            intent = ChangeRow(
                id=services.new_id(),
                op=op.id,
                state="writing",
                kind=wish.change.kind,
                time=services.now(),
                path=first.path,
                undoes=first.id,
            )
            return [await self._lander.land(op, intent, wish, answer=reply, undone=first)]
        transfers = [kept_here(services, transfer) for row in rows for transfer in row.way_back]
        flat = [wish for some in wishes for wish in some]
        landed = await self._sets.write(
            op, services.new_id(), flat, transfers, earlier=rows, undoing=op.tool == "undo"
        )
        if landed.status == "ok":
            for spent in {os.path.dirname(each.source) for each in transfers if each.source}:
                self._ports.spawn(partial(services.offload, partial(remove_tree, spent)))
        if first.files:
            return [Landed(landed.status, landed.text, landed.code, wrote_set=landed.wrote)]
        return [landed.of(index, row.path or "") for index, row in enumerate(rows)]


def _subject(rows: Sequence[ChangeRow]) -> str:
    if len(rows) == 1 and rows[0].files <= 1:
        return f"{rows[0].kind} of {rows[0].path}"
    paths = sorted({row.path or "" for row in rows})
    others = max(len(paths), rows[0].files) - len(paths[:_NAMED_PATHS])
    return f"changes to {', '.join(paths[:_NAMED_PATHS])}" + f" and {others} more" * bool(others)


def _find(command: ChangeUndo | ChangeRedo, most: int, store: Store) -> list[list[ChangeRow]]:
    """What to land, in order, in lists that each land as one."""
    chat, undoing = command.chat, isinstance(command, ChangeUndo)
    state: ChangeState = "applied" if undoing else "undone"
    if command.op is not None:
        units = [store.changes_of(chat, command.op, state)]
    elif command.id is not None:
        units = [_with_twin(store, chat, command.id, state)]
    else:
        since = command.since if isinstance(command, ChangeUndo) else None
        rows = store.undoable_changes(chat, since or 0, 1 if since is None else most)
        pairs = {min(row.id, row.twin or row.id): row for row in rows}.values()
        units = [_with_twin(store, chat, row.id, state) if row.twin else [row] for row in pairs]
    return [sorted(unit, key=lambda row: row.seq, reverse=undoing) for unit in units if unit]


def _with_twin(store: Store, chat: str, id: str, state: ChangeState) -> list[ChangeRow]:
    """A move's delete comes first."""
    row = store.change(chat, id)
    if row is None or row.state != state:
        return []
    twin = store.change(chat, row.twin) if row.twin else None
    return sorted([row, twin] if twin and twin.state == state else [row], key=lambda it: it.kind != "delete")
