"""What becomes of a message that a person sends, and of the queue that it may wait in."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from msgspec import Struct, json, structs

from stagedoor.actors.agent.settings import provider_limits
from stagedoor.actors.chat.conversation.attachments import Prepared, prepare
from stagedoor.actors.chat.conversation.children import PARENT, title_of
from stagedoor.actors.chat.conversation.pasted import may_hold_path
from stagedoor.actors.chat.conversation.queue import Queue, Waiting
from stagedoor.actors.chat.conversation.routes import Routed, route
from stagedoor.actors.chat.conversation.turns import Turns
from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.actors.journal.store import Store
from stagedoor.protocol.commands.base import Done
from stagedoor.protocol.commands.conversation import (
    InputParse,
    InputSend,
    Parsed,
    QueueEdit,
    QueuePromote,
    QueueRemove,
    QueueResume,
    Sent,
)
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import ChatChanged, InputReceived
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Message, Route
from stagedoor.protocol.text import shorten
from stagedoor.runtime.reply import Reply

_MAX_NAMED_ATTACHMENTS = 1000  # those past the limit on attachments are still listed, as dropped
_SHOWN_COMMAND_CHARS = 4000
_NO_ATTACHMENTS = Prepared([], False)


class _Receipt(Struct):
    fingerprint: bytes
    sent: Sent


class Commands(Protocol):
    def run_for_person(self, op: Op, command: str, *, in_draft: bool) -> None: ...


class Inputs:
    __slots__ = (
        "_commands",
        "_last",
        "_ledger",
        "_overtaken",
        "_ports",
        "_queue",
        "_receipts",
        "_sends",
        "_turns",
    )

    def __init__(
        self, ledger: Ledger, ports: Ports, queue: Queue, turns: Turns, commands: Commands, receipts: set[str]
    ) -> None:
        self._ledger = ledger
        self._ports = ports
        self._queue = queue
        self._turns = turns
        self._commands = commands
        self._receipts = receipts
        self._sends: list[tuple[InputSend, Caller, Reply[Sent]]] = []  # the first reads its attachments
        self._overtaken: list[str] = []  # for each of the first sends: who has cancelled the chat since
        self._last: dict[Caller, tuple[float, str]] = {}  # when each sender last added to which entry

    def parse(self, command: InputParse, reply: Reply[Parsed]) -> None:
        routed = self._route(command)

        def answer(prepared: Prepared) -> None:
            reply.send(Parsed(**_parsed_fields(routed, prepared)))

        if _may_attach(command, routed):
            self._read_attachments(command, routed, None, answer)
        else:
            answer(_NO_ATTACHMENTS)

    def send(self, command: InputSend, caller: Caller, reply: Reply[Sent]) -> None:
        if len(self._sends) >= self._ports.limits.queue_entries:
            raise RpcError("overloaded", "too many messages wait for their attachments to be read")
        self._sends.append((command, caller, reply))
        if len(self._sends) == 1:
            self._take_sends()

    def cancel_sent(self, by: str) -> None:
        """A cancel does not wait for attachments to be read, but it holds for what was sent before it."""
        self._overtaken = [by] * len(self._sends)

    def _take_sends(self) -> None:
        """In order, up to one whose attachments must be read."""
        while self._sends:
            command, caller, reply = self._sends[0]
            try:
                if not self._take(command, caller, reply):
                    return
            except RpcError as error:
                self._ledger.fail(reply, error)
            del self._sends[0], self._overtaken[:1]

    def _take(self, command: InputSend, caller: Caller, reply: Reply[Sent]) -> bool:
        """False if it is not done with yet."""
        routed, limits = self._route(command), self._ports.limits
        if command.id and len(command.id) > limits.id_chars:
            raise RpcError("too_large", f"`id` may have {limits.id_chars} characters")
        if command.id in self._receipts:
            self._ports.serve(reply, partial(_repeat, command))
            return True
        # A task is a model's text, and a pasted path may lead outside the workspace.
        if caller is PARENT or not _may_attach(command, routed):
            self._accept(command, caller, routed, _NO_ATTACHMENTS, reply)
            return True

        def accept(prepared: Prepared) -> None:
            self._ports.guarded(partial(self._accept, command, caller, routed, prepared), reply)
            del self._sends[0], self._overtaken[:1]
            self._take_sends()

        # Checked now too, so that a refused message leaves no file.
        self._ledger.check_room(self._ports.services, urgent=routed.bare_stop)
        self._check_agent_takes(joins=self._last_line(command, caller, routed) is not None)
        store = self._ports.services.attachments_of(command.chat)
        self._read_attachments(command, routed, store, accept)
        return False

    def _route(self, command: InputParse | InputSend) -> Routed:
        self._check_length(command.text)
        if len(command.attachments) > _MAX_NAMED_ATTACHMENTS:
            raise RpcError("too_large", f"a message may name {_MAX_NAMED_ATTACHMENTS} attachments")
        routed = route(command.text, command.route)
        if routed.route == "shell" and command.attachments:
            raise RpcError("invalid_params", "a command takes no attachments")
        return routed

    def _check_length(self, text: str) -> None:
        if len(text) > self._ports.limits.input_chars:
            raise RpcError("too_large", f"a message may have {self._ports.limits.input_chars} characters")

    def _read_attachments(
        self,
        command: InputParse | InputSend,
        routed: Routed,
        store: str | None,
        then: Callable[[Prepared], None],
    ) -> None:
        services, row = self._ports.services, self._ledger.row
        work = partial(
            prepare,
            routed.text,
            command.attachments,
            root=row.root,
            hidden=services.hidden,
            limits=provider_limits(services.limits, services.agents.settings.get(row.agent or "")),
            store=store,
        )

        async def read() -> None:
            async with services.attachment_slots:
                self._ports.resume(partial(then, await services.offload(work, abandon=True)))

        self._ports.spawn(read)

    def _accept(
        self, command: InputSend, caller: Caller, routed: Routed, prepared: Prepared, reply: Reply[Sent]
    ) -> None:
        ledger = self._ledger
        ledger.check_room(self._ports.services, urgent=routed.bare_stop)
        attached = sum(each.size for each in prepared.attachments if not each.dropped)
        self._ports.services.disk_share.charge(ledger.row.taker, attached)
        message = Message(
            id=command.id or self._ports.services.new_id(),
            text=routed.text,
            route=routed.route,
            attachments=prepared.attachments,
        )
        busy = ledger.at_work
        if routed.route == "shell":
            op = self._run_command(message, caller, in_draft=command.in_draft)
        elif routed.bare_stop and busy and not message.attachments:
            ledger.emit(InputReceived(message=message, by=caller.name))
            op = (self._turns.current or busy[0]).id
            self._turns.hold_back()
            for each in busy:
                ledger.cancel(each, caller.name)
        else:
            op, final = self._give_to_agent(message, caller, self._last_line(command, caller, routed))
            if final == "coalesce":
                routed = structs.replace(routed, route=final, reason="joined to the sender's last line")
            elif final != routed.route:
                routed = structs.replace(routed, route=final, reason="there was no line to join")
        if self._overtaken:
            self._turns.hold_back()
            if started := ledger.ops.get(op):
                ledger.cancel(started, self._overtaken[0])
        sent = Sent(**_parsed_fields(routed, prepared), id=message.id, op=op)
        if command.id:
            self._receipts.add(command.id)
            ledger.step.records["receipt", command.id] = json.encode(_Receipt(_fingerprint(command), sent))
        ledger.send(reply, sent)

    def _run_command(self, message: Message, caller: Caller, *, in_draft: bool) -> str:
        if in_draft and self._ports.services.drafts is None:
            raise RpcError("draft_failed", "views are off here, so there is no draft to run it in")
        args = {"command": shorten(message.text, _SHOWN_COMMAND_CHARS)}
        op = self._ledger.start(f"shell-{self._ports.services.new_id()}", "run_shell", args, by=caller.name)
        self._commands.run_for_person(op, message.text, in_draft=in_draft)
        return op.id

    def _check_agent_takes(self, *, joins: bool) -> None:
        if self._ledger.row.agent is None:
            raise RpcError("no_agent", "this chat has no agent: create one with `agent`, or send `$ command`")
        if self._turns.current:
            self._queue.check_room(self._ports.limits)
            if not joins and len(self._queue.entries) >= (most := self._ports.limits.queue_entries):
                raise RpcError("overloaded", f"{most} messages already wait in this chat")

    def _give_to_agent(self, message: Message, caller: Caller, last: Waiting | None) -> tuple[str, Route]:
        ledger, queue, turn = self._ledger, self._queue, self._turns.current
        earlier = last if last and _fit_in_one(last.message, message, self._ports.limits) else None
        self._check_agent_takes(joins=earlier is not None)
        if not message.text.strip() and not message.attachments:
            raise RpcError("invalid_params", "the message is empty")
        if earlier or message.route == "coalesce":
            message.route = "coalesce" if earlier else "steer"
        ledger.emit(InputReceived(message=message, by=caller.name))
        entry = earlier or Waiting(message, f"turn-{self._ports.services.new_id()}")
        self._last = {who: line for who, line in self._last.items() if queue.of_turn(line[1])}
        self._last[caller] = self._ports.services.now(), entry.op
        if turn is None:
            self._name_chat(message)
            self._turns.advance(entry)
            return entry.op, message.route
        if earlier:
            queue.extend(earlier, message)
        else:
            queue.add(entry)
        if message.route == "interrupt":
            self._turns.interrupt(caller.name)
        self._turns.advance()
        return self._destination(entry), message.route

    def _destination(self, entry: Waiting) -> str:
        turn = self._turns.current
        return turn.id if turn and entry.message.route != "queue" and not turn.cancel_requested else entry.op

    def _last_line(self, command: InputSend, caller: Caller, routed: Routed) -> Waiting | None:
        """The sender's last message, if it still waits and this one follows on from it."""
        if not self._turns.current or caller not in self._last:
            return None
        sent_at, op = self._last[caller]
        plain = command.route is None and routed.route == "steer" and routed.text == command.text
        quick = plain and self._ports.services.now() - sent_at <= self._ports.limits.coalesce_seconds
        return self._queue.of_turn(op) if quick or routed.route == "coalesce" else None

    def _name_chat(self, message: Message) -> None:
        row = self._ledger.row
        if not row.title and (title := title_of(message.text)):
            row.title = title
            self._ledger.emit(ChatChanged(title=row.title, mode=row.mode))

    def change_queue(
        self, command: QueueEdit | QueueRemove | QueuePromote | QueueResume, reply: Reply[Done]
    ) -> None:
        queue = self._queue
        if isinstance(command, QueueResume):
            queue.resume()
        elif isinstance(command, QueuePromote):
            queue.promote(queue.find(command.id))
        elif isinstance(command, QueueRemove):
            entry = queue.find(command.id)
            queue.remove([entry])
            self._turns.forget(entry)
        else:
            entry = queue.find(command.id)
            self._check_length(command.text)
            queue.edit(entry, command.text, self._ports.limits)
        self._turns.advance()
        self._ledger.send(reply, Done())


def _may_attach(command: InputParse | InputSend, routed: Routed) -> bool:
    return routed.route != "shell" and (bool(command.attachments) or may_hold_path(routed.text))


def _fit_in_one(first: Message, second: Message, limits: Limits) -> bool:
    return (
        len(first.text) + len(second.text) < limits.input_chars
        and len(first.attachments) + len(second.attachments) <= limits.attachments_per_message
    )


def _parsed_fields(routed: Routed, prepared: Prepared) -> dict[str, Any]:
    return {"route": routed.route, "reason": routed.reason, "text": routed.text, **structs.asdict(prepared)}


def _fingerprint(command: InputSend) -> bytes:
    return hashlib.blake2b(json.encode(command), digest_size=16).digest()


def _repeat(command: InputSend, store: Store) -> Sent:
    receipt = json.decode(store.record(command.chat, "receipt", command.id or "") or b"", type=_Receipt)
    if receipt.fingerprint != _fingerprint(command):
        raise RpcError("op_reused", f"the message id {command.id!r} was used for another message")
    return receipt.sent
