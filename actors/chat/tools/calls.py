"""Tool calls: each `op` runs once, whoever asks and however often."""

import hashlib
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from stagedoor.actors.agent.history import Call
from stagedoor.actors.chat.conversation.children import Children
from stagedoor.actors.chat.messages import Caller, Request
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.chat.tools.commands import Commands
from stagedoor.actors.chat.tools.file_tools import FileTools
from stagedoor.actors.chat.tools.jobs import Jobs
from stagedoor.actors.journal.store import Store
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.files import ReadingTool, WritingTool
from stagedoor.protocol.commands.operations import ToolCall
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.frame_size import excess
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Outcome
from stagedoor.protocol.text import clean, shorten
from stagedoor.protocol.tools import TOOLS, Delegate, ListJobs, ReadJob, RunShell, StopJob
from stagedoor.runtime.reply import Reply

_SHOWN_CHARS = 6000
_SHOWN_TEXT_CHARS = 4000
_SHOWN_CONTENT_CHARS = 200  # a change's text is in its approval
_SHOWN_DEPTH = 4
_NAME_CHARS = 100
_CONTENT_KEYS = frozenset({"content", "old_text", "new_text"})
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Calls:
    __slots__ = ("_children", "_commands", "_files", "_jobs", "_ledger", "_ports")

    def __init__(
        self,
        ledger: Ledger,
        ports: Ports,
        files: FileTools,
        commands: Commands,
        jobs: Jobs,
        children: Children,
    ) -> None:
        self._ledger = ledger
        self._ports = ports
        self._files = files
        self._commands = commands
        self._jobs = jobs
        self._children = children

    def from_client(self, command: ToolCall, request: Request, reply: Reply[Outcome]) -> None:
        ledger, limits = self._ledger, self._ports.limits
        caller, fingerprint = request.caller, request.fingerprint
        if command.op in ledger.known_ops:
            self.wait(command.op, reply, fingerprint)
            if (op := ledger.ops.get(command.op)) and caller not in op.callers:
                op.callers.append(caller)
            return
        if request.crash:
            raise RpcError("internal", f"nothing was done: {request.crash}")
        if len(command.op) > limits.id_chars:
            raise RpcError("too_large", f"`op` may have {limits.id_chars} characters")
        ledger.check_room(self._ports.services)
        name = shorten(command.tool, _NAME_CHARS)
        op = ledger.start(command.op, name, shown_args(command.args), by=caller.name, fingerprint=fingerprint)
        op.callers.append(caller)
        op.waiters.append(reply)
        self._run(op, command.args)

    def from_agent(self, call: Call, turn: Op, reply: Reply[Outcome]) -> None:
        if call.op in self._ledger.known_ops:
            return self.wait(call.op, reply)
        self._ledger.check_room(self._ports.services)
        problem, args = None, {}
        try:
            args = msgspec.json.decode(clean(call.arguments).strip() or "{}", type=dict[str, Any])
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            problem = f"Not run: the arguments are not a whole JSON object ({error}). Send the call again."
        op = self._ledger.start(
            call.op, clean(shorten(call.tool, _NAME_CHARS)), shown_args(args), parent=turn.id
        )
        op.waiters.append(reply)
        if problem:
            self._ledger.refuse(op, "bad_arguments", problem)
        else:
            self._run(op, args)

    def wait(self, id: str, reply: Reply[Outcome], fingerprint: bytes | None = None) -> None:
        if op := self._ledger.ops.get(id):
            _check_same(id, op.fingerprint, fingerprint)
            op.waiters = [*(waiter for waiter in op.waiters if not waiter.done), reply]
        elif id in self._ledger.known_ops:
            self._ports.serve(reply, partial(_stored_outcome, self._ledger.row.id, id, fingerprint))
        else:
            raise RpcError.unknown("op", id)

    def disconnected(self, caller: Caller) -> None:
        for op in [op for op in self._ledger.ops.values() if caller in op.callers]:
            op.callers.remove(caller)
            if not op.callers:
                self._ledger.cancel(op, f"{caller.name}, by disconnecting")

    def _run(self, op: Op, args: dict[str, Any]) -> None:
        kind = Delegate if op.tool == Delegate.name and op.parent else TOOLS.get(op.tool)
        if kind is None:
            text = f"There is no tool {op.tool!r}. The tools are: {', '.join(TOOLS)}."
            return self._ledger.refuse(op, "unknown_tool", text)
        try:
            tool = msgspec.convert(_with_listed_edits(args, self._ports.limits), kind)
        except Refusal as refusal:
            return self._ledger.refuse(op, refusal.code, refusal.text)
        except msgspec.ValidationError as error:
            text = f"{op.tool} takes {', '.join(kind.__struct_fields__) or 'no arguments'}. {error}"
            return self._ledger.refuse(op, "bad_arguments", shorten(text, _SHOWN_CHARS))
        if isinstance(tool, WritingTool):
            self._files.write(op, tool)
        elif isinstance(tool, ReadingTool):
            self._files.read(op, tool)
        elif isinstance(tool, RunShell):
            self._commands.run_for_agent(op, tool)
        elif isinstance(tool, Delegate):
            self._children.delegate(op, tool)
        elif isinstance(tool, ListJobs | ReadJob | StopJob):
            self._jobs.run_tool(op, tool)


def fingerprint_of(call: ToolCall) -> bytes:
    """What tells a repeat of a call from another call with its `op`."""
    try:
        return hashlib.sha256(_encode_sorted((call.tool, call.args))).digest()[:16]
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError) as error:
        raise RpcError("invalid_params", f"`args` must be plain JSON values: {error}") from None


def _with_listed_edits(args: dict[str, Any], limits: Limits) -> dict[str, Any]:
    """Some models send a list as a string of JSON, whose values the frame's count has missed."""
    if isinstance(edits := args.get("edits"), str):
        if excess(edits.encode(errors="surrogatepass"), False, limits):
            raise Refusal("too_large", "`edits` is too long for one call. Make several calls.")
        with suppress(msgspec.DecodeError, RecursionError):
            return {**args, "edits": msgspec.json.decode(edits, type=list)}
    return args


def _check_same(op: str, known: bytes, sent: bytes | None) -> None:
    if sent is not None and sent != known:
        raise RpcError("op_reused", f"op {op!r} was used with other arguments; pick a new id")


def _stored_outcome(chat: str, op: str, fingerprint: bytes | None, store: Store) -> Outcome:
    row = store.op(chat, op)
    if row is None or row.outcome is None:
        raise RpcError.unknown("op", op)
    _check_same(op, row.fingerprint, fingerprint)
    return row.outcome


def shown_args(args: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments as `op_started` carries them: small, whatever was sent."""
    room = _SHOWN_CHARS

    def show(value: Any, key: str, depth: int) -> Any:
        nonlocal room
        room -= 8 + len(key)
        if isinstance(value, str):
            most = _SHOWN_CONTENT_CHARS if key in _CONTENT_KEYS else _SHOWN_TEXT_CHARS
            value = shorten(value, max(1, min(most, room)))
            room -= len(value)
            return value
        if isinstance(value, dict) and depth < _SHOWN_DEPTH:
            items = ((str(name)[:_NAME_CHARS], item) for name, item in value.items())
            return {name: show(item, name, depth + 1) for name, item in items if room > 0}
        if isinstance(value, list) and depth < _SHOWN_DEPTH:
            return [show(item, key, depth + 1) for item in value if room > 0]
        plain = value is None or (isinstance(value, int | float) and abs(value) < 2**63)
        return value if plain else "…"

    shown: dict[str, Any] = show(args, "", 0)
    return shown
